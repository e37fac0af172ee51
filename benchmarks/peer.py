"""Times one peer in this process, the way `tenon bench` times Tenon, and prints the same JSON."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import feeds
from feeds import Feed

# Runs the model, and returns its outputs in order. They need only last until the next call.
Call = Callable[[Feed], Any]


def _session_options(options: argparse.Namespace) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = 3
    return settings


def load_onnxruntime(options: argparse.Namespace, inputs: list[Feed]) -> list[Call]:
    import onnxruntime

    settings = _session_options(options)
    for label, size in options.fixed_sizes.items():
        settings.add_free_dimension_override_by_name(label, size)
    session = onnxruntime.InferenceSession(options.model, settings, providers=["CPUExecutionProvider"])
    return [lambda feed: session.run(None, feed) for _ in range(options.callers)]


def load_provider(options: argparse.Namespace, inputs: list[Feed]) -> list[Call]:
    """Tenon inside ONNX Runtime, with its sizes open as in `tenon bench`."""
    import onnxruntime

    import tenon.ort

    onnxruntime.register_execution_provider_library("tenon", tenon.ort.provider_library())
    providers = [("TenonExecutionProvider", {"threads": str(options.threads)})]
    session = onnxruntime.InferenceSession(options.model, _session_options(options), providers=providers)
    if session.get_providers()[0] != "TenonExecutionProvider":
        sys.exit("ONNX Runtime did not take the provider")
    return [lambda feed: session.run(None, feed) for _ in range(options.callers)]


def load_tenon(options: argparse.Namespace, inputs: list[Feed]) -> list[Call]:
    """For the time to first result, which then has an import on both sides."""
    import tenon

    program = tenon.load(options.model, threads=options.threads)
    return [lambda feed: list(program.run(feed).values()) for _ in range(options.callers)]


def load_openvino(options: argparse.Namespace, inputs: list[Feed], as_installed: bool = False) -> list[Call]:
    import openvino

    core = openvino.Core()
    model = core.read_model(options.model)
    shapes = {}
    for name in inputs[0]:
        sizes = zip(*(feed[name].shape for feed in inputs), strict=True)
        shapes[name] = openvino.PartialShape([openvino.Dimension(min(axis), max(axis)) for axis in sizes])
    model.reshape(shapes)
    settings = {"INFERENCE_NUM_THREADS": options.threads * options.callers, "NUM_STREAMS": options.callers}
    compiled = core.compile_model(
        model, "CPU", settings | ({} if as_installed else {"INFERENCE_PRECISION_HINT": "f32"})
    )

    def make_call() -> Call:
        request = compiled.create_infer_request()
        return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()

    return [make_call() for _ in range(options.callers)]


LOADERS: dict[str, Callable[[argparse.Namespace, list[Feed]], list[Call]]] = {
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "openvino_installed": partial(load_openvino, as_installed=True),
    "provider": load_provider,
    "tenon": load_tenon,
}


def time_calls(call: Call, inputs: list[Feed], seconds: float) -> list[float]:
    """Cycles through the feeds until each has had a call and the time is up. Returns milliseconds."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < len(inputs) or time.perf_counter() < deadline:
        feed = inputs[len(times) % len(inputs)]
        start = time.perf_counter()
        call(feed)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def memory_mb(field: str) -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) / 1024


def measure(options: argparse.Namespace) -> dict[str, float]:
    idle_mb = memory_mb("VmRSS")
    inputs = [feeds.load(folder) for folder in options.inputs]
    # Each loader imports its engine. NumPy, which they all need, is there already.
    start = time.perf_counter()
    calls = LOADERS[options.peer](options, inputs)
    first = calls[0](inputs[0])
    first_result_ms = 1e3 * (time.perf_counter() - start)
    if options.outputs:
        feeds.save({f"output_{index}": array for index, array in enumerate(first)}, options.outputs)
    del first

    # `tenon bench` holds a set of outputs for each feed, so that memory is held here too.
    held = [[np.copy(array) for array in calls[0](feed)] for feed in inputs[1:]]
    for call in calls:
        time_calls(call, inputs[:1], options.seconds / 10)
    with ThreadPoolExecutor(len(calls)) as pool:
        others = [pool.submit(time_calls, call, inputs, options.seconds) for call in calls[1:]]
        times = time_calls(calls[0], inputs, options.seconds) + [each for other in others for each in other.result()]
    del held
    return {
        "median_ms": statistics.median(times),
        "mean_ms": statistics.fmean(times),
        "first_result_ms": first_result_ms,
        "peak_rss_mb": memory_mb("VmHWM") - idle_mb,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=LOADERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("--inputs", type=Path, action="append", required=True)
    parser.add_argument("--outputs", type=Path, help="where to write the first feed's outputs")
    parser.add_argument("--fixed-sizes", type=json.loads, default={}, help="the open sizes that never change")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--callers", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    print(json.dumps(measure(parser.parse_args())))


if __name__ == "__main__":
    main()
