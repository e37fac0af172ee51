"""Times one engine's greedy text generation in this process. Reads prompts as JSON, and prints figures for each."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from feeds import Feed

NEW_TOKENS = 64
# Takes new tokens and the number of those before them, and returns the next token. With none before, it starts afresh.
Step = Callable[[list[int], int], int]


def _tokens_feed(tokens: list[int], past: int) -> Feed:
    return {"input_ids": np.array([tokens], np.int64), "attention_mask": np.ones((1, past + len(tokens)), np.int64)}


def _cache(folder: Path) -> tuple[dict[str, str], Feed]:
    """The input that each output of the KV cache goes back to, and an empty cache."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    parts = [f"{layer}.{part}" for layer in range(decoder["num_hidden_layers"]) for part in ("key", "value")]
    carry = {f"present.{part}": f"past_key_values.{part}" for part in parts}
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    return carry, dict.fromkeys(carry.values(), empty)


def start_tenon(folder: Path, threads: int) -> Step:
    import tenon

    carry, empty = _cache(folder)
    context = tenon.load(folder / "model.onnx", threads=threads).context(carry=carry)

    def step(tokens: list[int], past: int) -> int:
        logits: Any = context.run(_tokens_feed(tokens, past) | ({} if past else empty))["logits"]
        return int(logits[0, -1].argmax())

    return step


def start_onnxruntime(folder: Path, threads: int) -> Step:
    import onnxruntime

    carry, empty = _cache(folder)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings, providers=["CPUExecutionProvider"])
    cache: Feed = {}

    def step(tokens: list[int], past: int) -> int:
        logits, *present = session.run(["logits", *carry], _tokens_feed(tokens, past) | (cache if past else empty))
        cache.update(zip(carry.values(), present, strict=True))
        return int(logits[0, -1].argmax())

    return step


def start_genai(folder: Path, threads: int) -> Step:
    import onnxruntime_genai

    config = onnxruntime_genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = onnxruntime_genai.Model(config)
    generators: list[Any] = []

    def step(tokens: list[int], past: int) -> int:
        if not past:
            settings = onnxruntime_genai.GeneratorParams(model)
            length = len(tokens) + NEW_TOKENS + 1
            settings.set_search_options(min_length=length, max_length=length + 1)
            generators[:] = [onnxruntime_genai.Generator(model, settings)]
            generators[0].append_tokens(tokens)
        # It feeds its own last token back.
        generators[0].generate_next_token()
        return int(generators[0].get_next_tokens()[0])

    return step


STARTS = {"tenon": start_tenon, "genai": start_genai, "onnxruntime": start_onnxruntime}


def generate(step: Step, prompt: list[int]) -> dict[str, object]:
    start = time.perf_counter()
    tokens = [step(prompt, 0)]
    middle = time.perf_counter()
    for past in range(len(prompt), len(prompt) + NEW_TOKENS):
        tokens.append(step(tokens[-1:], past))
    token_ms = 1e3 * (time.perf_counter() - middle) / NEW_TOKENS
    return {"prompt_ms": 1e3 * (middle - start), "token_ms": token_ms, "tokens": tokens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=STARTS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    options = parser.parse_args()
    step = STARTS[options.engine](options.folder, options.threads)
    step(list(range(16)), 0)  # Warms up.
    print(json.dumps([generate(step, prompt) for prompt in json.load(sys.stdin)]))


if __name__ == "__main__":
    main()
