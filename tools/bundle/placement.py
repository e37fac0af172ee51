"""Checks that models stay on the CUDA device from their inputs to their outputs. It plans on the simulated device.

Each folder is in ONNX's test layout: model.onnx, and a test_data_set_N with inputs and outputs for each set of sizes.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any


def detours(plan: dict[str, Any], backend: str, *, allows_waits: bool = False) -> list[str]:
    """What makes the host compute, or wait before the end, in the output of `tenon plan --json`.

    With `allows_waits`, the host may wait for a size that depends on data.
    """
    steps = plan["steps"]
    found = [f"{step['op']} runs on {step['backend']}" for step in steps if step["backend"] not in (backend, "core")]
    if not allows_waits and any(step["segment"] > 0 for step in steps):
        found.append("a size depends on data, so the host waits for it")
    downloaded: set[str] = set()
    for step in steps:
        reason = step["reason"] or ""
        if step["op"] == "Copy" and reason.endswith("to the host"):
            downloaded.add(step["inputs"][0]["name"])
        elif step["op"] == "Copy" and reason.startswith("from the host") and step["inputs"][0]["name"] in downloaded:
            found.append(f"{step['inputs'][0]['name']} goes to the host and back")
    return found


def stray_downloads(plan: dict[str, Any], output_count: int) -> list[str]:
    """A value that only a kernel's host side reads never goes back, so it shows as one download too many."""
    downloads = sum(step["op"] == "Copy" and (step["reason"] or "").endswith("to the host") for step in plan["steps"])
    return [f"{downloads} values go to the host, for {output_count} outputs"] if downloads > output_count else []


def main() -> None:
    build = Path(__file__).resolve().parents[2] / "build"
    simulation = build / "release/tests/backends/cuda/simulation/libtenon_cuda-on-host.so"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--allow-waits", action="store_true", help="for sizes that depend on data")
    arguments = parser.parse_args()
    faults = 0
    for folder in arguments.folders:
        feeds = sorted(folder.glob("test_data_set_*")) or sys.exit(f"{folder} has no test_data_set_N")
        for feed in feeds:
            options = ["--inputs", str(feed), "--backends", f"{simulation},reference", "--json"]
            command = [build / "stage/bin/tenon", "plan", folder / "model.onnx", *options]
            plan = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            counts = Counter(step["op"] == "Copy" for step in plan["steps"] if step["backend"] != "core")
            found = detours(plan, "cuda-on-host", allows_waits=arguments.allow_waits)
            found += stray_downloads(plan, len(list(feed.glob("output_*.pb"))))
            print(f"{folder.name}/{feed.name}:", "; ".join(found) or f"{counts[False]} kernels, {counts[True]} copies")
            faults += bool(found)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
