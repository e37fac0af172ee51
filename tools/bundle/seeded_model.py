"""Writes one seeded model, and for some scenarios its inputs and PyTorch's answers. What is there already is kept."""

import argparse
import json
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import architectures
from architectures import Network
from feeds import Feed, open_axes, save
from scenarios import DTYPES, SCENARIOS

NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet50": lambda: architectures.classifier("resnet50"),
    "mobilenet_v2": lambda: architectures.classifier("mobilenet_v2"),
    "minilm": lambda: architectures.encoder(6, 384),
    "bert_base": lambda: architectures.encoder(12, 768),
    "distilgpt2_step": architectures.distilgpt2,
    "small_ops": architectures.small_ops,
}


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", choices=NETWORKS)
    parser.add_argument("dtype", choices=DTYPES)
    parser.add_argument("--device", required=True)
    return parser


def in_type(feed: Feed, dtype: str) -> Feed:
    return {name: array.astype(dtype) if array.dtype.kind == "f" else array for name, array in feed.items()}


def tensors_of(feed: Feed, device: str = "cpu") -> list[torch.Tensor]:
    return [torch.from_numpy(array).to(device) for array in feed.values()]


def make_network(model: str, dtype: str, allows_tf32: bool = False) -> Network:
    """Biases and scales are moved off 0 and 1, and batch statistics fitted so that activations stay near 1."""
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    torch.manual_seed(0)
    network = NETWORKS[model]()
    network.eval().requires_grad_(False)
    for layer in network.modules():
        for parameter in layer.parameters(recurse=False):
            if parameter.ndim == 1:
                parameter.add_(torch.rand_like(parameter) / 10 - 0.05)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps, layer.training = 1.0, 0.01, True
    network(*tensors_of(SCENARIOS[model]["traced"]()[0]))
    network.eval().to(getattr(torch, dtype))
    return network


def error_of(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The least tolerance with which `tenon verify` would pass it."""
    scale = expected.float().abs()
    return float(((actual.float().cpu() - expected.float()).abs() / (scale + scale.max() / 10)).max())


def write_model(network: Network, feed: Feed, device: str, file: Path) -> None:
    inputs = tuple(tensors_of(feed, device))
    names = {"input_names": list(feed), "output_names": [f"output_{place}" for place in range(len(network(*inputs)))]}
    axes = {name: open_axes(name) for name in feed}
    partial = file.with_suffix(".partial")
    torch.onnx.export(network, inputs, partial, opset_version=18, dynamo=False, dynamic_axes=axes, **names)
    partial.replace(file)


def write_scenario(network: Network, exact: Network, feeds: list[Feed], dtype: str, device: str, folder: Path) -> None:
    """The answers are the CPU's, in float32. The file that is written last has PyTorch's own error in `dtype`."""
    shutil.rmtree(folder, ignore_errors=True)
    errors = [0.0]
    for index, feed in enumerate(in_type(feed, dtype) for feed in feeds):
        answers = exact(*tensors_of(in_type(feed, "float32")))
        if network is not exact:
            errors += map(error_of, network(*tensors_of(feed, device)), answers)
        save(feed, folder / f"inputs_{index}")
        expected = {f"output_{place}": answer.numpy() for place, answer in enumerate(answers)}
        save(in_type(expected, dtype), folder / f"expected_{index}")
    (folder / "about.json").write_text(json.dumps({"feeds": len(feeds), "peer_error": float(np.max(errors))}))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenarios", nargs="*")
    arguments = parser.parse_args()
    model, dtype, folder = arguments.model, arguments.dtype, arguments.folder
    # A CPU is slow in float16.
    device = "cpu" if dtype == "float32" else arguments.device
    network = make_network(model, dtype).to(device)
    exact = network if dtype == "float32" else make_network(model, dtype).float()
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.onnx").exists():
        write_model(network, in_type(SCENARIOS[model]["traced"]()[0], dtype), device, folder / "model.onnx")
    for name in arguments.scenarios:
        if not (folder / name / "about.json").exists():
            write_scenario(network, exact, SCENARIOS[model][name](), dtype, device, folder / name)


if __name__ == "__main__":
    main()
