#!/usr/bin/env python3
"""Times a small eager call from C++ beside PyTorch's from Python, and shows that queued calls do not grow memory."""

import argparse
import json
import os
import statistics
import subprocess
import timeit
from pathlib import Path

import torch

BUILD = Path(__file__).resolve().parents[1] / "build"
STATEMENTS = {"add": "left + right", "add_in_place": "left.add_(right)"}


def torch_microseconds(statement: str) -> float:
    calls = 20_000
    names = {"left": torch.ones(16), "right": torch.zeros(16)}
    return statistics.median(timeit.repeat(statement, globals=names, number=calls, repeat=25)) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=BUILD / "release/benchmarks/eager_calls")
    program = parser.parse_args().program
    environment = {"TENON_PLUGIN_PATH": str(BUILD / "stage/lib/tenon"), **os.environ}
    ours = json.loads(subprocess.run([program], env=environment, stdout=subprocess.PIPE, check=True).stdout)
    for name, statement in STATEMENTS.items():
        theirs = torch_microseconds(statement)
        print(f"{name}: {ours[name]:.2f} µs, PyTorch {theirs:.2f} µs, ratio {ours[name] / theirs:.2f}")
    early, late = ours["early_peak_kib"] / 1024, ours["late_peak_kib"] / 1024
    print(f"peak memory: {early:.1f} MiB after 50,000 queued calls, {late:.1f} MiB after a million more")


if __name__ == "__main__":
    main()
