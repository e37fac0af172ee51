#!/usr/bin/env python3
"""Checks the CUDA backend on this machine's GPU, and times it beside PyTorch.

It needs a Python with torch, torchvision, transformers and onnx, and no network.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from placement import detours

HERE = Path(__file__).resolve().parent
TENON = HERE / "bin/tenon"
MODELS = ["resnet50", "mobilenet_v2", "minilm", "bert_base", "distilgpt2_step", "small_ops"]
SANITIZED = ["Conv", "Softmax", "Gather"]
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


class CheckError(Exception):
    pass


def library_path() -> str:
    """The user's folders, then NVIDIA's wheels, which PyTorch brings, then a toolkit."""
    wheels = [folder for top in sys.path for folder in sorted(Path(top).glob("nvidia/*/lib"))]
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, wheels), str(TOOLKIT / "lib64")]
    return ":".join(filter(None, folders))


class Session:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments = arguments
        self.scratch = scratch
        self.backend: str = arguments.backends.split(",")[0]
        self.deadline = time.monotonic() + arguments.limit
        self.verdicts: Counter[str] = Counter()
        config = scratch / "tenon.toml"
        config.write_text(f'[backend.cuda]\nprecision = "{arguments.precision}"\n' if self.backend == "cuda" else "")
        self.options = ["--backends", arguments.backends, "--config", str(config)]

    def report(self, verdict: str, name: str, detail: str = "") -> None:
        self.verdicts[verdict] += 1
        print(f"{verdict:8}{name}{': ' if detail else ''}{detail}", flush=True)

    def output_of(self, *command: str | Path) -> str:
        """Runs a command in the time that is left."""
        seconds = self.deadline - time.monotonic()
        # PyTorch finds its own libraries.
        libraries = {} if command[0] == sys.executable else {"LD_LIBRARY_PATH": library_path()}
        try:
            done = subprocess.run(command, env=os.environ | libraries, capture_output=True, text=True, timeout=seconds)
        except subprocess.TimeoutExpired as expired:
            raise CheckError(f"no result after {max(seconds, 0):.0f} s; --limit allows more") from expired
        if done.returncode != 0:
            lines = (done.stdout + done.stderr).splitlines()
            telling = [line for line in lines if not line.lower().startswith(("pass", "skip"))]
            raise CheckError("\n    ".join([f"exit status {done.returncode}", *telling[-40:]]))
        return done.stdout

    def require_backend(self) -> None:
        plugins = json.loads(self.output_of(TENON, "plugin", "list", "--json"))["plugins"]
        faults = {plugin["name"]: plugin["error"] for plugin in plugins}
        if fault := faults.get(self.backend, f"the bundle has no backend {self.backend}"):
            raise CheckError(fault)

    def conformance_commands(self) -> dict[str, list[str | Path]]:
        kit: list[str | Path] = [TENON, "plugin", "check", self.backend]
        commands = {"conformance kit": [*kit, "--only", self.arguments.only]}
        if self.backend != "cuda":
            self.report("skipped", "device tests and compute-sanitizer", f"the backend is {self.backend}")
            return commands
        commands["device tests"] = [HERE / "bin/backends_cuda_tests", "--no-skip", "--test-case=on a GPU*"]
        sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=TOOLKIT / "bin")
        if sanitizer is None:
            self.report("skipped", "compute-sanitizer", "it is not installed")
            return commands
        # cuDNN probes for features, so API errors are no faults.
        flags = ["--error-exitcode=1", "--target-processes=all", "--report-api-errors=no"]
        for sample in SANITIZED:
            commands[f"compute-sanitizer on {sample}"] = [sanitizer, *flags, *kit, "--only", sample, "--timeout", "300"]
        return commands

    def check_conformance(self) -> None:
        """Nothing is timed here, and most of the time goes to starting processes, so they all run at once."""
        commands = self.conformance_commands()
        with ThreadPoolExecutor(len(commands)) as pool:
            runs = {name: pool.submit(self.output_of, *command) for name, command in commands.items()}
            for name, run in runs.items():
                try:
                    self.report("passed", name, run.result().strip().splitlines()[-1])
                except CheckError as fault:
                    self.report("failed", name, str(fault))

    def check_model(self, name: str) -> None:
        folder = self.scratch / name
        seconds, precision = str(self.arguments.seconds), self.arguments.precision
        device = "cuda" if self.backend == "cuda" else "cpu"
        settings = ["--device", device, "--precision", precision, "--seconds", seconds]
        peer = json.loads(self.output_of(sys.executable, HERE / "race.py", name, folder, *settings).splitlines()[-1])

        def tenon(command: str, *more: str | Path, feed: int = 0) -> str:
            inputs = folder / f"inputs_{feed}"
            return self.output_of(TENON, command, folder / "model.onnx", "--inputs", inputs, *self.options, *more)

        if device == "cuda" and (found := detours(json.loads(tenon("plan", "--json")), self.backend)):
            raise CheckError("; ".join(found))
        tolerance = "0.05" if precision == "tf32" else "0.002"
        for feed in (0, 1):
            tenon("verify", "--expect", folder / f"expected_{feed}", "--tolerance", tolerance, feed=feed)
        own = json.loads(tenon("bench", "--seconds", seconds, "--json"))["median_ms"]
        shutil.rmtree(folder)
        eager = f"{own / peer['eager_ms']:.2f} x PyTorch eager ({peer['eager_ms']:.3f} ms)"
        if "graphs_ms" in peer:
            met = own <= min(peer["eager_ms"] / 2, peer["graphs_ms"])
            graphs = f"{own / peer['graphs_ms']:.2f} x CUDA graphs ({peer['graphs_ms']:.3f} ms)"
            graphs += f", target {'met' if met else 'missed'}"
        else:
            graphs = f"no CUDA graphs ({peer['no_graphs']})"
        self.report("passed", name, f"{own:.3f} ms, {eager}, {graphs}")

    def run(self) -> None:
        self.require_backend()
        for name in self.arguments.models:
            try:
                self.check_model(name)
            except CheckError as fault:
                self.report("failed", name, str(fault))
        self.check_conformance()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", default="cuda", help="the first is checked; with cuda alone, no node falls back")
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS)
    parser.add_argument("--only", default="", help="only the conformance checks whose name holds this text")
    parser.add_argument("--precision", choices=["float32", "tf32"], default="float32", help="of the timed models")
    parser.add_argument("--seconds", type=float, default=1, help="of each timing")
    parser.add_argument("--limit", type=float, default=580, help="the seconds that the whole run may take")
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(parser.parse_args(), Path(scratch))
        try:
            session.run()
        except CheckError as fault:
            session.report("failed", "start", str(fault))
    print(", ".join(f"{session.verdicts[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped")))
    sys.exit(1 if session.verdicts["failed"] else 0)


if __name__ == "__main__":
    main()
