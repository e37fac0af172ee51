"""Times Tenon, ONNX Runtime and OpenVINO in turns. Ratios are Tenon over the better peer, so under 1 is ahead."""

import argparse
import hashlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import report
from cases import CASES, GENERATIONS, GROUPS, PEERS, Case, Generation
from engines import CaseFailed, Settings, race, race_generation
from results import FIGURES, NAMES, PHASES, Result, Results

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
OUTPUT = ROOT / "build/bench"
RECIPE = ("architectures.py", "environment.yml", "feeds.py", "models.py", "published.py")
ALL_CASES: dict[str, Case | Generation] = {**CASES, **GENERATIONS}


def make_models(cases: list[Case | Generation]) -> dict[str, Path]:
    """Returns each case's file, or a language model's folder. Files are kept until the code that makes them changes."""
    digest = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in RECIPE)).hexdigest()
    folder = OUTPUT / "models" / digest[:12]
    if not folder.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
    files = {case.name: folder / f"{getattr(case, 'model', '') or case.name}.onnx" for case in cases}
    missing = [file.stem for file in files.values() if not file.exists()]
    if missing and subprocess.run([sys.executable, HERE / "models.py", folder, *missing]).returncode:
        sys.exit("The models could not be made.")
    return files


def describe_setup(settings: Settings) -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    processor = {key.strip(): value.strip() for key, _, value in lines}
    flags = processor.get("flags", "").split()
    traits = [processor.get("model name", platform.machine()), f"{len(os.sched_getaffinity(0))} logical cores"]
    telling = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "avx_vnni", "amx_int8")
    traits += [flag.upper() for flag in telling if flag in flags]
    traits += ["virtual machine"] if "hypervisor" in flags else []
    tenon = subprocess.run([settings.tenon, "--version"], check=True, capture_output=True, text=True).stdout.split()[-1]
    versions = {"tenon": tenon} | {peer: importlib.metadata.version(peer) for peer in PEERS}
    versions["genai"] = importlib.metadata.version("onnxruntime-genai")
    return {
        "Hardware": ", ".join(traits),
        "Versions": ", ".join(f"{NAMES[engine]} {version}" for engine, version in versions.items()),
        "Options": f"`--threads {settings.threads} --seconds {settings.seconds:g} --rounds {settings.rounds}`",
    }


def _announce(result: Result, figures: dict[str, str]) -> Result:
    ratios = ", ".join(f"{label.lower()} {result.ratio(figure):.2f}" for figure, label in figures.items())
    print(f"{result.name:16} {ratios}", file=sys.stderr)
    return result


def run_cases(cases: list[Case | Generation], settings: Settings) -> Results:
    """A case that fails is reported and left out."""
    models = make_models(cases)
    groups = {case.name: group for group, members in GROUPS.items() for case in members}
    results = Results(describe_setup(settings), [], [])
    for case in cases:
        try:
            if isinstance(case, Generation):
                for length, rounds in race_generation(case, models[case.name], settings).items():
                    result = Result(case.name, f"{case.description}, a prompt of {length:,}", "", rounds)
                    results.generations.append(_announce(result, PHASES))
            else:
                result = Result(case.name, case.description, groups[case.name], race(case, models[case.name], settings))
                results.cases.append(_announce(result, FIGURES))
        except CaseFailed as failure:
            print(f"{case.name:16} failed: {failure}", file=sys.stderr)
    return results


def parse_options() -> argparse.Namespace:
    def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
        def number(text: str) -> float:
            if not kind(text) > 0:
                raise argparse.ArgumentTypeError(f"must be positive, got {text}")
            return kind(text)

        return number

    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:18}{case.description}" for name, case in ALL_CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--threads", type=positive(int), default=2, help="for every engine (default: 2)")
    parser.add_argument("--seconds", type=positive(float), default=0.25, help="to time in a round (default: 0.25)")
    parser.add_argument("--rounds", type=positive(int), default=3, help="processes for each engine (default: 3)")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build/stage/bin/tenon", help="another build to time")
    parser.add_argument("--results", type=Path, metavar="FILE", help="report an earlier results.json, and time nothing")
    parser.add_argument("--update-docs", action="store_true", help="rewrite the figures of docs/performance.md")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.cases if name not in ALL_CASES]:
        parser.error(f"there is no case {', '.join(unknown)}; the cases are {', '.join(ALL_CASES)}")
    if options.cases and (options.update_docs or options.results):
        parser.error("--update-docs and --results take no cases")
    if not (file := options.results or options.tenon).is_file():
        parser.error(f"there is no file {file}")
    return options


def main() -> None:
    options = parse_options()
    # Its releases report their use to Microsoft otherwise.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    cases = [ALL_CASES[name] for name in dict.fromkeys(options.cases or ALL_CASES)]
    if options.results:
        results = Results.from_json(options.results.read_text())
    else:
        results = run_cases(cases, Settings(options.tenon.resolve(), options.threads, options.seconds, options.rounds))
        if results.cases or results.generations:
            report.save(results, OUTPUT)
    print(report.markdown(results), end="")
    timed = {result.name for result in (*results.cases, *results.generations)}
    absent = [case.name for case in cases if case.name not in timed]
    if absent and (options.update_docs or not options.results):
        sys.exit(f"There is no result for {', '.join(absent)}.")
    if options.update_docs:
        report.update_page(results, ROOT / "docs/performance.md")


if __name__ == "__main__":
    main()
