#!/usr/bin/env python3
"""Checks the CUDA backend on this machine's GPU, and times it beside PyTorch.

It needs a Python with torch, torchvision, transformers and onnx, and no network. Each part stops within ten minutes.
Those that check answers come first, and a later run reuses the models that an earlier one has exported.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from model_parts import check_models, time_decoding, time_models
from scenarios import DTYPES, SCENARIOS
from session import HERE, TENON, TOOLKIT, VERDICTS, CheckError, Session, SkippedError

#: For each of compute-sanitizer's tools, the conformance checks to run under it. Races need shared memory.
SANITIZED = {
    "memcheck": ["Attention", "Conv", "Gather", "Softmax", "Transpose"],
    "racecheck": ["Attention", "LayerNormalization", "ReduceSum", "Softmax", "Transpose"],
}


def require_backend(session: Session) -> str:
    plugins = json.loads(session.output_of(TENON, "plugin", "list", "--json"))["plugins"]
    faults = {plugin["name"]: plugin["error"] for plugin in plugins}
    if fault := faults.get(session.backend, f"the bundle has no backend {session.backend}"):
        raise CheckError(fault)
    return session.backend


def require_cuda(session: Session) -> None:
    if session.backend != "cuda":
        raise SkippedError(f"the backend is {session.backend}")


def check_device(session: Session) -> None:
    def run_tests() -> str:
        require_cuda(session)
        tests = HERE / "bin/backends_cuda_tests"
        return session.last_line_of(tests, "--no-skip", "--test-case=on a GPU*", "--duration", is_shown=True)

    def exchange() -> str:
        session.require_package()
        return session.script("exchange.py", "--backends", session.arguments.backends)

    session.check_together({"device tests": run_tests, "DLPack": exchange})


def check_conformance(session: Session) -> None:
    only = ["--only", session.arguments.only] if session.arguments.only else []
    kit = (TENON, "plugin", "check", session.backend, *only)
    session.check("conformance kit", lambda: session.last_line_of(*kit, is_shown=True))


def sanitize(session: Session, tool: str, sample: str) -> str:
    require_cuda(session)
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=TOOLKIT / "bin")
    if sanitizer is None:
        raise SkippedError("compute-sanitizer is not installed")
    # cuDNN probes for features, so API errors are no faults.
    flags = [f"--tool={tool}", "--error-exitcode=1", "--target-processes=all", "--report-api-errors=no"]
    try:
        return session.last_line_of(
            sanitizer, *flags, TENON, "plugin", "check", "cuda", "--only", sample, "--timeout", "300"
        )
    except CheckError as fault:
        if "Device not supported" in fault.output:
            raise SkippedError("compute-sanitizer does not support this device") from fault
        raise


def check_under(session: Session, tool: str) -> None:
    session.check_together(
        {f"{tool} of {sample}": partial(sanitize, session, tool, sample) for sample in SANITIZED[tool]}
    )


PARTS: dict[str, Callable[[Session], None]] = {
    "device": check_device,
    "conformance": check_conformance,
    "models": check_models,
    "memcheck": partial(check_under, tool="memcheck"),
    "racecheck": partial(check_under, tool="racecheck"),
    "batch-1": partial(time_models, scenario="batch 1"),
    "batch-32": partial(time_models, scenario="batch 32"),
    "sizes": partial(time_models, scenario="changing sizes"),
    "decoding": time_decoding,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all, in this order"
    )
    parser.add_argument("--backends", default="cuda", help="the first is checked; with cuda alone, no node falls back")
    parser.add_argument("--models", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--only", default="", help="only the conformance checks whose name holds this text")
    parser.add_argument("--precision", choices=["float32", "tf32"], default="float32", help="of the float32 models")
    parser.add_argument("--seconds", type=float, default=1, help="of each timing")
    parser.add_argument("--tokens", type=int, default=64, help="of the decoding loop")
    parser.add_argument("--limit", type=float, default=570, help="the seconds that each part may take")
    jobs = max(len(os.sched_getaffinity(0)) // 3, 1)
    parser.add_argument("--jobs", type=int, default=jobs, help="how many untimed commands run at once")
    parser.add_argument("--work", type=Path, default=HERE / "work", help="the folder for the exported models")
    parser.add_argument("--log", type=Path, default=Path("tenon-check.log"), help="gets all output, after what it has")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; there are {', '.join(PARTS)}")
    if not min(arguments.seconds, arguments.tokens, arguments.limit, arguments.jobs) > 0:
        parser.error("--seconds, --tokens, --limit and --jobs must be above 0")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    arguments.work.mkdir(parents=True, exist_ok=True)
    with arguments.log.open("a") as log:
        session = Session(arguments, log)
        settings = f'[backend.cuda]\nprecision = "{arguments.precision}"\n' if session.backend == "cuda" else ""
        (arguments.work / "tenon.toml").write_text(settings)
        session.check("start", partial(require_backend, session))
        for name, part in PARTS.items() if not session.verdicts["failed"] else ():
            if name in (arguments.parts or PARTS):
                session.begin(name)
                part(session)
        counts = ", ".join(f"{session.verdicts[verdict]} {verdict}" for verdict in VERDICTS)
        session.say(f"{counts}; the log is {arguments.log}")
    sys.exit(1 if session.verdicts["failed"] else 0)


if __name__ == "__main__":
    main()
