"""Makes one seeded model with PyTorch's answers, and times PyTorch on it. Prints the times as JSON."""

import argparse
import json
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import architectures
from feeds import GPT2_CACHE, Feed, features, images, open_axes, sentences

# How to make each network, the feed that is timed, and a feed with other sizes, none of them 1, to trace it on.
MODELS: dict[str, tuple[Callable[[], architectures.Network], Feed, Feed]] = {
    "resnet50": (lambda: architectures.classifier("resnet50"), images(batch=1)[0], images(batch=2)[0]),
    "mobilenet_v2": (lambda: architectures.classifier("mobilenet_v2"), images(batch=1)[0], images(batch=2)[0]),
    "minilm": (lambda: architectures.encoder(6, 384), sentences(1, 128)[0], sentences(3, 17)[0]),
    "bert_base": (lambda: architectures.encoder(12, 768), sentences(1, 128)[0], sentences(3, 17)[0]),
    "distilgpt2_step": (
        architectures.distilgpt2,
        GPT2_CACHE.step(past=128, length=1, batch=1),
        GPT2_CACHE.step(past=9, length=5, batch=2),
    ),
    "small_ops": (architectures.small_ops, features(1, 16)[0], features(3, 16)[0]),
}


def tensors_of(feed: Feed) -> list[torch.Tensor]:
    return [torch.from_numpy(array) for array in feed.values()]


def condition(network: architectures.Network, feed: Feed) -> None:
    """Moves biases and scales off 0 and 1, and fits batch statistics so that activations stay near 1."""
    network.eval().requires_grad_(False)
    for layer in network.modules():
        for parameter in layer.parameters(recurse=False):
            if parameter.ndim == 1:
                parameter.add_(torch.rand_like(parameter) / 10 - 0.05)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps, layer.training = 1.0, 0.01, True
    network(*tensors_of(feed))
    network.eval()


def write_case(network: architectures.Network, feeds: list[Feed], folder: Path) -> None:
    """Writes model.onnx, and for each feed inputs_N and expected_N. The answers are the CPU's, in float32."""
    for index, feed in enumerate(feeds):
        outputs = {f"output_{place}": output.numpy() for place, output in enumerate(network(*tensors_of(feed)))}
        for kind, arrays in (("inputs", feed), ("expected", outputs)):
            (folder / f"{kind}_{index}").mkdir(parents=True, exist_ok=True)
            for name, array in arrays.items():
                np.save(folder / f"{kind}_{index}" / f"{name}.npy", array)
    axes = {name: open_axes(name) for name in feed}
    names = {"input_names": list(feed), "output_names": list(outputs), "dynamic_axes": axes}
    torch.onnx.export(network, tuple(tensors_of(feed)), folder / "model.onnx", opset_version=18, dynamo=False, **names)


def median_ms(call: Callable[[], object], seconds: float) -> float:
    for _ in range(3):
        call()
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_pytorch(network: architectures.Network, feed: Feed, device: str, seconds: float) -> dict[str, float | str]:
    """As `tenon bench` does, it times from inputs in host memory to outputs in host memory."""
    network.to(device)
    sources = tensors_of(feed)
    inputs = [source.to(device, copy=True) for source in sources]
    targets = [output.cpu() for output in network(*inputs)]

    def whole_call(compute: Callable[[], list[torch.Tensor]]) -> None:
        for tensor, source in zip(inputs, sources, strict=True):
            tensor.copy_(source, non_blocking=True)
        for target, output in zip(targets, compute(), strict=True):
            target.copy_(output)

    eager_ms = median_ms(lambda: whole_call(lambda: network(*inputs)), seconds)
    if device == "cpu":
        return {"eager_ms": eager_ms, "no_graphs": "PyTorch is on the CPU"}
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            outputs: list[torch.Tensor] = network(*inputs)
    except RuntimeError as fault:
        return {"eager_ms": eager_ms, "no_graphs": str(fault).splitlines()[0]}

    def replay() -> list[torch.Tensor]:
        graph.replay()
        return outputs

    return {"eager_ms": eager_ms, "graphs_ms": median_ms(lambda: whole_call(replay), seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", required=True)
    parser.add_argument("--precision", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = arguments.precision == "tf32"
    torch.manual_seed(0)
    build, timed, traced = MODELS[arguments.model]
    network = build()
    condition(network, traced)
    write_case(network, [timed, traced], arguments.folder)
    print(json.dumps(time_pytorch(network, timed, arguments.device, arguments.seconds)))


if __name__ == "__main__":
    main()
