"""Makes the benchmark's ONNX files, from fixed seeds or from the hub: models.py FOLDER NAME..."""

import logging
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel

import architectures
import published
from feeds import GPT2_CACHE, LLAMA_CACHE, Feed, distinct_sizes, features, images, open_axes, sentences

# Each network is traced on a feed with no open size of 1, which the tracer would take for a constant.
_IMAGES = images(batch=2)[0]
_SENTENCES = sentences(2, 7)[0]
NETWORKS: dict[str, tuple[Callable[[], architectures.Network], Feed]] = {
    "resnet18": (lambda: architectures.classifier("resnet18"), _IMAGES),
    "resnet50": (lambda: architectures.classifier("resnet50"), _IMAGES),
    "mobilenet_v2": (lambda: architectures.classifier("mobilenet_v2"), _IMAGES),
    "regnet": (lambda: architectures.classifier("regnet_x_800mf"), _IMAGES),
    "resnext": (lambda: architectures.classifier("resnext50_32x4d"), _IMAGES),
    "efficientnet": (lambda: architectures.classifier("efficientnet_b0"), _IMAGES),
    "squeezenet": (lambda: architectures.classifier("squeezenet1_1"), _IMAGES),
    "deeplab": (architectures.deeplab, _IMAGES),
    "unet": (architectures.unet, images(batch=2, side=128)[0]),
    "upscaler": (architectures.upscaler, images(batch=2, side=96)[0]),
    "segformer": (architectures.segformer, _IMAGES),
    "deberta": (architectures.deberta, _SENTENCES),
    "lstm": (architectures.lstm, features(2, 64, 128)[0]),
    "small_ops": (architectures.small_ops, features(2, 16)[0]),
    "minilm": (lambda: architectures.encoder(layers=6, width=384), _SENTENCES),
    "bert_base": (lambda: architectures.encoder(layers=12, width=768), _SENTENCES),
    "tiny_encoder": (architectures.tiny_encoder, distinct_sizes(1)[0]),
    "distilgpt2_step": (architectures.distilgpt2, GPT2_CACHE.step(past=5, length=3, batch=2)),
    "llama": (architectures.llama, LLAMA_CACHE.step(past=5, length=3, batch=2)),
}


def export(network: architectures.Network, feed: Feed, file: Path) -> None:
    inputs = tuple(map(torch.from_numpy, feed.values()))
    network.eval().requires_grad_(False)
    # Biases of 0 and scales of 1 would let an engine skip them.
    for vector in (parameter for parameter in network.parameters() if parameter.ndim == 1):
        vector += torch.empty_like(vector).uniform_(-0.05, 0.05)
    # Batch normalisation takes its statistics from this one call, or activations would vanish or explode. A floor
    # under the variance keeps it from amplifying rounding errors.
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = None
        norm.eps = 0.01
    outputs = [f"output_{index}" for index in range(len(network(*inputs)))]
    torch.onnx.export(
        network.eval(),
        inputs,
        file,
        input_names=list(feed),
        output_names=outputs,
        dynamic_axes={name: open_axes(name) for name in feed},
        opset_version=18,
        dynamo=False,
    )


# Both int8 forms keep weights to 7 bits, as ONNX Runtime's sums saturate otherwise on processors without VNNI.
def to_dynamic_int8(source: Path, file: Path) -> None:
    quantization.quantize_dynamic(source, file, op_types_to_quantize=["MatMul"], reduce_range=True)


class _Calibration:
    def __init__(self, feed: Feed) -> None:
        self.feeds = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def to_qdq(source: Path, file: Path, feed: Feed = _IMAGES, ops: list[str] | None = None) -> None:
    quantization.quantize_static(
        source,
        file,
        _Calibration(feed),
        op_types_to_quantize=ops,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )


def to_int4(source: Path, file: Path) -> None:
    """Accuracy level 4 lets an engine multiply in int8, which is ONNX Runtime's fastest way."""
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(file))


def to_float16(source: Path, file: Path) -> None:
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(file))


CONVERSIONS: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "minilm_int8": ("minilm", to_dynamic_int8),
    "llama_int8": ("llama", to_dynamic_int8),
    "resnet18_qdq": ("resnet18", to_qdq),
    # A quantized attention mask would lose the answer.
    "bert_qdq": ("bert_base", partial(to_qdq, feed=sentences(1, 128)[0], ops=["MatMul"])),
    "llama_int4": ("llama", to_int4),
    "minilm_float16": ("minilm", to_float16),
}


def make(name: str, folder: Path) -> Path:
    file = folder / f"{name}.onnx"
    if file.exists():
        return file
    print(f"Making {name}", file=sys.stderr)
    unfinished = folder / f"unfinished_{name}.onnx"
    shutil.rmtree(unfinished, ignore_errors=True)
    if name in published.MAKERS:
        published.MAKERS[name](unfinished)
    elif name in CONVERSIONS:
        source, convert = CONVERSIONS[name]
        convert(make(source, folder), unfinished)
    else:
        build, feed = NETWORKS[name]
        torch.manual_seed(0)
        export(build(), feed, unfinished)
    return unfinished.rename(file)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for wanted in sys.argv[2:]:
        make(wanted, Path(sys.argv[1]))
