#!/usr/bin/env python3
"""Times eager training steps beside PyTorch's on the same threads, each library in a process of its own."""

import argparse
import importlib
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from networks import NETWORKS, Layers, TenonLayers, TorchLayers

STAGED_PACKAGE = Path(__file__).resolve().parents[1] / "build/stage/python"
LIBRARIES: dict[str, type[Layers]] = {"tenon": TenonLayers, "torch": TorchLayers}
#: The two libraries' losses must agree after this many steps, which also warm them up.
COMPARED_STEPS = 4


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def train(network: str, library: str, threads: int, seconds: float) -> dict[str, float]:
    # An installed package comes first.
    sys.path.append(str(STAGED_PACKAGE))
    layers = LIBRARIES[library](importlib.import_module(library), threads)
    before = peak_mib()
    loss_of_batch = NETWORKS[network](layers)
    losses = [layers.step(loss_of_batch) for _ in range(COMPARED_STEPS)]
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        layers.step(loss_of_batch)
        times.append(time.perf_counter() - start)
    return {"loss": losses[-1], "ms": statistics.median(times) * 1e3, "mib": peak_mib() - before}


def train_in_child(network: str, library: str, arguments: argparse.Namespace) -> Any:
    options = [f"--library={library}", f"--threads={arguments.threads}", f"--seconds={arguments.seconds}"]
    command = [sys.executable, __file__, network, *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), help=f"of {', '.join(NETWORKS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1, help="for which each process is timed")
    parser.add_argument("--library", choices=LIBRARIES, help="times this one alone, and prints JSON")
    arguments = parser.parse_args()
    for network in arguments.networks:
        if arguments.library:
            print(json.dumps(train(network, arguments.library, arguments.threads, arguments.seconds)))
            continue
        ours, theirs = (train_in_child(network, library, arguments) for library in LIBRARIES)
        np.testing.assert_allclose(ours["loss"], theirs["loss"], rtol=1e-3, err_msg=f"the losses of {network} differ")
        print(
            f"{network}: {ours['ms']:.2f} ms, PyTorch {theirs['ms']:.2f} ms, ratio {ours['ms'] / theirs['ms']:.2f}; "
            f"{ours['mib']:.0f} MiB, PyTorch {theirs['mib']:.0f} MiB, ratio {ours['mib'] / theirs['mib']:.2f}"
        )


if __name__ == "__main__":
    main()
