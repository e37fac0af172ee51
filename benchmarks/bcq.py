#!/usr/bin/env python3
"""Times BCQFullyConnected against float32 Gemm on cpu-onednn, for the same matrix, and prints the ratio."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

DOMAIN = "example.bcq"


def save_model(file: Path, node: onnx.NodeProto, x_shape: list[int], weights: dict[str, np.ndarray]) -> Path:
    graph = helper.make_graph(
        [node],
        file.stem,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x_shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(DOMAIN, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), file)
    return file


def write_models(folder: Path, size: int, bits: int, columns: int) -> dict[str, Path]:
    """Gemm gets the operands in the order that backends are tuned for: x first, and the weights transposed."""
    random = np.random.default_rng(0)
    scales = random.uniform(0.1, 1, size * bits).astype(np.float32)
    words = random.integers(0, 2**32, (size * bits, -(-size // 32)), dtype=np.uint32)
    is_set = np.unpackbits(words.astype("<u4").view(np.uint8), axis=1, bitorder="little")[:, :size]
    matrix = np.where(is_set, scales[:, None], -scales[:, None]).reshape(size, bits, size).sum(axis=1)

    coded = {"scales": scales, "binary": words.view(np.int32), "clusters": np.array([[bits, size]], np.int32)}
    operands = ["x", "scales", "binary", "", "clusters"]
    bcq = helper.make_node("BCQFullyConnected", operands, ["y"], domain=DOMAIN, hidden_size=size)
    gemm = helper.make_node("Gemm", ["x", "matrix"], ["y"], transB=1)
    return {
        "BCQFullyConnected": save_model(folder / "bcq.onnx", bcq, [size, columns], coded),
        "Gemm": save_model(folder / "gemm.onnx", gemm, [columns, size], {"matrix": matrix}),
    }


def median_ms(model: Path, options: argparse.Namespace) -> float:
    command = [options.tenon, "bench", model, "--json", "--plugin", "bcq", "--backends", "cpu-onednn"]
    command += ["--seconds", str(options.seconds)]
    if options.threads:
        command += ["--threads", str(options.threads)]
    return float(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["median_ms"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=Path(__file__).parents[1] / "build/stage/bin/tenon")
    parser.add_argument("--size", type=int, default=4096, help="the rows, and the columns, of the matrix")
    parser.add_argument("--bits", type=int, default=2)
    parser.add_argument("--columns", type=int, default=1, help="the columns of x")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--at-least", type=float, default=0, help="fail if the ratio is lower")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        models = write_models(Path(folder), options.size, options.bits, options.columns)
        times = {name: median_ms(model, options) for name, model in models.items()}
    for name, time in times.items():
        print(f"{name:<18} {time:8.3f} ms")
    ratio = times["Gemm"] / times["BCQFullyConnected"]
    print(f"{'Gemm / BCQ':<18} {ratio:8.2f}")
    return 0 if ratio >= options.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
