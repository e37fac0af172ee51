"""Times PyTorch on one scenario of a model, eagerly and with a CUDA graph for each size. Prints the times as JSON."""

import json
import statistics
import time
from collections.abc import Callable, Sequence

import torch

from architectures import Network
from feeds import Feed
from scenarios import SCENARIOS
from seeded_model import in_type, make_network, parser_for, tensors_of

Compute = Callable[[], list[torch.Tensor]]
Times = dict[str, float | str]


def ms_per_call(calls: Sequence[Callable[[], object]], seconds: float) -> float:
    """The median over rounds, in each of which every call is made once."""
    warm_rounds = 3
    times: list[float] = []
    while sum(times[warm_rounds:]) < seconds:
        start = time.perf_counter()
        for call in calls:
            call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[warm_rounds:]) / len(calls)


def as_graph(compute: Compute) -> Compute:
    """The capture computes nothing, so the outputs have their values only after a replay."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = compute()

    def replay() -> list[torch.Tensor]:
        graph.replay()
        return outputs

    return replay


def time_both_ways(time_with: Callable[[Callable[[Compute], Compute]], float], device: str) -> Times:
    """`time_with` is given what to make of each step of the work."""
    times: Times = {"eager_ms": time_with(lambda compute: compute)}
    if device == "cpu":
        return times | {"no_graphs": "PyTorch is on the CPU"}
    try:
        return times | {"graphs_ms": time_with(as_graph)}
    except RuntimeError as fault:
        return times | {"no_graphs": str(fault).splitlines()[0]}


def whole_call(network: Network, feed: Feed, device: str, wrap: Callable[[Compute], Compute]) -> Callable[[], None]:
    """As in `tenon bench`, it goes from inputs in host memory to outputs in host memory."""
    sources = tensors_of(feed)
    inputs = [source.to(device, copy=True) for source in sources]
    targets = [output.cpu() for output in network(*inputs)]
    compute = wrap(lambda: network(*inputs))

    def call() -> None:
        for tensor, source in zip(inputs, sources, strict=True):
            tensor.copy_(source, non_blocking=True)
        for target, output in zip(targets, compute(), strict=True):
            target.copy_(output)

    return call


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--precision", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    device = arguments.device
    network = make_network(arguments.model, arguments.dtype, arguments.precision == "tf32").to(device)
    feeds = [in_type(feed, arguments.dtype) for feed in SCENARIOS[arguments.model][arguments.scenario]()]

    def time_with(wrap: Callable[[Compute], Compute]) -> float:
        return ms_per_call([whole_call(network, feed, device, wrap) for feed in feeds], arguments.seconds)

    print(json.dumps(time_both_ways(time_with, device)))


if __name__ == "__main__":
    main()
