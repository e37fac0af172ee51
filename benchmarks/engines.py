"""Runs one case on each engine in turns, every time in a new process, and checks that their answers agree."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import feeds
from cases import Case
from results import ENGINES, FIGURES, Figures

# With several feeds, one pass over them is timed: the least time that `tenon bench` takes asks for that.
ONE_PASS = 0.001


class CaseFailed(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    tenon: Path
    threads: int
    seconds: float
    rounds: int


def check_agreement(actual: feeds.Feed, expected: feeds.Feed, tolerance: float, peer: str) -> None:
    if actual.keys() != expected.keys():
        raise CaseFailed(f"Tenon gives the outputs {sorted(actual)}, and {peer} {sorted(expected)}")
    for name, wanted in expected.items():
        if actual[name].shape != wanted.shape:
            raise CaseFailed(f"{name} has the shape {actual[name].shape} in Tenon, and {wanted.shape} in {peer}")
        difference = np.abs(actual[name] - wanted).max()
        largest = np.abs(wanted).max()
        # Written this way round, NaN, infinity and an answer of all zeros fail too.
        if not difference < tolerance * largest:
            raise CaseFailed(
                f"{name} differs from {peer}'s by {difference:.3g}, over {tolerance:g} of its largest, {largest:.3g}"
            )


def _execute(engine: str, command: list[object], folder: Path) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise CaseFailed(f"{ENGINES[engine]} ended with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout


def race(case: Case, model: Path, settings: Settings) -> dict[str, list[Figures]]:
    """Returns each engine's figures in each round."""
    threads = ["--threads", case.threads or settings.threads]
    plugin = ["--plugin", case.plugin] if case.plugin else []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs = [feeds.save(feed, folder / str(index)).name for index, feed in enumerate(case.feeds())]
        timing = [model, *threads, "--callers", case.callers]
        timing += ["--seconds", settings.seconds if len(inputs) == 1 else ONE_PASS]
        timing += [word for name in inputs for word in ("--inputs", name)]
        commands: dict[str, list[object]] = {"tenon": [settings.tenon, "bench", *timing, *plugin, "--json"]}
        commands |= {peer: [sys.executable, Path(__file__).with_name("peer.py"), peer, *timing] for peer in case.peers}
        # A median would hide the slow calls of changing sizes, and a caller that starves.
        latency = "median_ms" if len(inputs) == 1 and case.callers == 1 else "mean_ms"

        run = [settings.tenon, "run", model, *threads, *plugin, "--inputs", inputs[0], "--outputs", "tenon"]
        _execute("tenon", run, folder)
        rounds: dict[str, list[Figures]] = {engine: [] for engine in commands}
        for turn in range(case.rounds or settings.rounds):
            for engine, command in commands.items():
                is_checked = turn == 0 and engine != "tenon"
                answer = json.loads(_execute(engine, command + (["--outputs", engine] if is_checked else []), folder))
                if is_checked:
                    outputs = feeds.load(folder / "tenon"), feeds.load(folder / engine)
                    check_agreement(*outputs, case.tolerance, ENGINES[engine])
                answer["latency_ms"] = answer[latency]
                rounds[engine].append({figure: answer[figure] for figure in FIGURES})
    return rounds
