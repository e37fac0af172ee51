"""What the benchmark runs: a model of models.py, its feeds, and the conditions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import published
from feeds import GPT2_CACHE, LLAMA_CACHE, Feed, distinct_sizes, features, images, random_sentences, sentences

PEERS = ("onnxruntime", "openvino")


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    feeds: Callable[[], list[Feed]]
    # The default is the case's own name.
    model: str = ""
    # That one call may use. The default is the command line's.
    threads: int | None = None
    callers: int = 1
    # For a case that is too long to repeat.
    rounds: int | None = None
    peers: tuple[str, ...] = PEERS
    # Whether to time Tenon as an execution provider of ONNX Runtime too.
    has_provider: bool = False
    # Whether to time Tenon in bfloat16 too, beside OpenVINO as it is installed.
    has_bfloat16: bool = False
    # Whether to time Tenon with cpu-onednn isolated too.
    has_isolated: bool = False
    # Of the largest magnitude in each output.
    tolerance: float = 1e-3


@dataclass(frozen=True)
class Generation:
    """A language model that reads a prompt of each length, and then writes tokens."""

    name: str
    description: str
    lengths: tuple[int, ...]
    # Of the first tokens, how many must be ONNX Runtime's. Rounding soon sends a quantized model another way.
    agreed_tokens: int


def _sentence() -> list[Feed]:
    return sentences(1, 128)


def _llama_step() -> list[Feed]:
    return [LLAMA_CACHE.step(past=128)]


def _core(name: str, description: str, feeds: Callable[[], list[Feed]]) -> Case:
    return Case(name, description, feeds, has_provider=True, has_bfloat16=True, has_isolated=True)


def _sizes(count: int) -> Case:
    description = f"A tiny encoder on {count:,} distinct sizes"
    feeds = partial(distinct_sizes, count)
    return Case(f"sizes_{count}", description, feeds, "tiny_encoder", rounds=1, peers=("onnxruntime",))


def _quantised(name: str, description: str, feeds: Callable[[], list[Feed]]) -> Case:
    """Engines may round an activation to different integers, and the difference grows from layer to layer."""
    return Case(name, description, feeds, tolerance=0.05)


GROUPS = {
    "Core models": [
        _core("resnet50", "ResNet-50", images),
        _core("mobilenet_v2", "MobileNetV2", images),
        _core("minilm", "MiniLM, 128 tokens", _sentence),
        _core("bert_base", "BERT-base, 128 tokens", _sentence),
        _core("distilgpt2_step", "DistilGPT-2, one token after 128", lambda: [GPT2_CACHE.step(past=128)]),
        Case("small_ops", "600 tiny operators", lambda: features(1, 16), has_provider=True),
    ],
    "Published models, with real weights": [
        Case("hub_minilm", "all-MiniLM-L6-v2, 128 tokens", published.passage),
        Case("hub_minilm_int8", "Its int8 file from the hub", published.passage, tolerance=0.1),
        Case("hub_piper", "Piper, a sentence of speech", published.utterance, tolerance=0.02),
    ],
    "Other architectures": [
        Case("regnet", "RegNetX-800MF: grouped", images),
        Case("resnext", "ResNeXt-50: narrow groups", images),
        Case("deeplab", "DeepLabV3 on MobileNetV3: dilated", images),
        Case("efficientnet", "EfficientNet-B0: squeeze-excite", images),
        Case("squeezenet", "SqueezeNet 1.1: concatenating", images),
        Case("unet", "U-Net: upsampling", lambda: images(side=128)),
        Case("upscaler", "Super-resolution: three outputs", lambda: images(side=96)),
        Case("segformer", "SegFormer-B0: images as tokens", images),
        Case("deberta", "DeBERTa: relative positions", _sentence),
        Case("llama_prompt", "Llama, a prompt of 128 tokens", lambda: [LLAMA_CACHE.step(1, length=128)], "llama"),
        Case("lstm", "Bidirectional LSTM, 64 steps", lambda: features(1, 64, 128)),
    ],
    "Batches and threads": [
        Case("mobilenet_batch", "MobileNetV2, batch 16", lambda: images(batch=16), "mobilenet_v2"),
        Case("minilm_batch", "MiniLM, batch 16 of 32 tokens", lambda: sentences(16, 32), "minilm"),
        Case("one_thread", "MiniLM on one thread", _sentence, "minilm", threads=1),
        Case("two_callers", "MobileNetV2, two callers, a thread each", images, "mobilenet_v2", threads=1, callers=2),
        Case("shared_pool", "MobileNetV2, two callers, one pool", images, "mobilenet_v2", callers=2),
    ],
    "Changing sizes": [
        Case(
            "decoding",
            "Llama, 128 decoding steps",
            lambda: list(map(LLAMA_CACHE.step, range(1, 129))),
            "llama",
            rounds=1,
        ),
        Case("sentences", "MiniLM, sentences of 4 to 64 tokens", lambda: random_sentences(48, 64), "minilm", rounds=1),
        _sizes(200),
        _sizes(2000),
    ],
    "Fewer bits": [
        _quantised("minilm_int8", "MiniLM, dynamic int8", _sentence),
        _quantised("llama_int8", "Llama step, dynamic int8", _llama_step),
        _quantised("resnet18_qdq", "ResNet-18, int8 QDQ", images),
        Case("bert_qdq", "BERT-base, int8 QDQ", _sentence, tolerance=0.1),
        _quantised("llama_int4", "Llama step, 4-bit MatMulNBits", _llama_step),
        Case("minilm_float16", "MiniLM, float16", _sentence, tolerance=0.02),
    ],
}

CASES = {case.name: case for group in GROUPS.values() for case in group}

GENERATIONS = {
    case.name: case
    for case in (
        Generation("smollm_int4", "SmolLM2-135M, 4 bits", (32, 1000, 4000), agreed_tokens=1),
        Generation("smollm_float32", "SmolLM2-135M, float32", (32, 1000), agreed_tokens=32),
    )
}
