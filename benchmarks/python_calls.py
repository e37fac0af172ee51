#!/usr/bin/env python3
"""Times small calls from Python beside PyTorch's, in one process. It fails if an add costs more than half of theirs."""

import argparse
import importlib
import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
import torch

STAGED_PACKAGE = Path(__file__).resolve().parents[1] / "build/stage/python"
MOST_ADD_RATIO = 0.5
#: Tenon's statement, and PyTorch's.
CASES = {
    "add": ("a + b", "a + b"),
    "add in place": ("c = a; c += b", "c = a; c += b"),
    "times a number": ("a * 2.0", "a * 2.0"),
    "Relu by name": ("library.ops.Relu(a)", "library.relu(a)"),
    "index": ("m[1]", "m[1]"),
    "slice": ("m[1:3]", "m[1:3]"),
    "reshape": ("a.reshape(4, 4)", "a.reshape(4, 4)"),
    "to NumPy": ("b.numpy()", "b.numpy()"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="of 200 calls, in which the two take turns")
    rounds, calls = parser.parse_args().rounds, 200
    # An installed package comes first.
    sys.path.append(str(STAGED_PACKAGE))
    libraries = (importlib.import_module("tenon"), torch)
    ratios = {}
    for name, statements in CASES.items():
        timers = []
        for library, statement in zip(libraries, statements, strict=True):
            a, b = (library.tensor(np.full(16, value, np.float32)) for value in (1, 0))
            timers.append(timeit.Timer(statement, globals={"library": library, "a": a, "b": b, "m": b.reshape(4, 4)}))
        times = [[timer.timeit(calls) / calls * 1e6 for timer in timers] for _ in range(rounds)]
        ours, theirs = (statistics.median(column) for column in zip(*times, strict=True))
        ratios[name] = ours / theirs
        print(f"{name}: {ours:.2f} µs, PyTorch {theirs:.2f} µs, ratio {ratios[name]:.2f}")
    return 0 if ratios["add"] <= MOST_ADD_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
