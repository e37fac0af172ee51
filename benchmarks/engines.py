"""Runs one case on each engine in turns, every time in a new process, and checks that their answers agree."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import feeds
import published
from cases import Case, Generation
from results import BFLOAT16, FIGURES, GENERATORS, NAMES, PHASES, Figures

# With several feeds, one pass over them is timed: the least time that `tenon bench` takes asks for that.
ONE_PASS = 0.001
# Rounding to bfloat16 moves the outputs of a deep network with seeded weights by up to an eighth of their largest.
BFLOAT16_TOLERANCE = 0.25


class CaseFailed(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    tenon: Path
    threads: int
    seconds: float
    rounds: int

    def environment(self) -> dict[str, str]:
        """With the Python package of the same install."""
        return os.environ | {"PYTHONPATH": str(self.tenon.parents[1] / "python")}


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


def _execute(engine: str, command: list[object], folder: Path, settings: Settings, given: str = "") -> str:
    words = list(map(str, command))
    done = subprocess.run(words, cwd=folder, env=settings.environment(), input=given, capture_output=True, text=True)
    if done.returncode:
        raise CaseFailed(f"{NAMES[engine]} ended with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout


def fixed_sizes(graph: onnx.GraphProto, all_feeds: list[feeds.Feed]) -> dict[str, int]:
    """The named sizes that are the same in all the feeds."""
    seen: dict[str, set[int]] = {}
    for value in graph.input:
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            seen.setdefault(size.dim_param, set()).update(feed[value.name].shape[axis] for feed in all_feeds)
    return {label: sizes.pop() for label, sizes in seen.items() if label and len(sizes) == 1}


def race(case: Case, model: Path, settings: Settings) -> dict[str, list[Figures]]:
    """Returns each engine's figures in each round."""
    threads = ["--threads", case.threads or settings.threads]
    graph, all_feeds = onnx.load(model).graph, case.feeds()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs = [feeds.save(feed, folder / str(index)).name for index, feed in enumerate(all_feeds)]
        calling = [model, *threads, "--callers", case.callers]
        timing = [*calling, "--seconds", settings.seconds if len(inputs) == 1 else ONE_PASS]
        timing += [word for name in inputs for word in ("--inputs", name)]
        script = [sys.executable, Path(__file__).with_name("peer.py")]
        commands: dict[str, list[object]] = {"tenon": [settings.tenon, "bench", *timing, "--json"]}
        sizes = ["--fixed-sizes", json.dumps(fixed_sizes(graph, all_feeds))]
        peers = [*case.peers, *["provider"] * case.has_provider, *["openvino_installed"] * case.has_bfloat16]
        commands |= {peer: [*script, peer, *timing, *sizes] for peer in peers}
        first_call = [*script, "tenon", *calling, "--seconds", 0, "--inputs", inputs[0]]
        # A median would hide the slow calls of changing sizes, and a caller that starves.
        latency = "median_ms" if len(inputs) == 1 and case.callers == 1 else "mean_ms"

        def answers_of(engine: str, *flags: str) -> feeds.Feed:
            run = [settings.tenon, "run", model, *threads, *flags, "--inputs", inputs[0], "--outputs", engine]
            _execute(engine, run, folder, settings)
            by_name = feeds.load(folder / engine)
            return {f"output_{index}": by_name[value.name] for index, value in enumerate(graph.output)}

        answers = answers_of("tenon")
        if case.has_bfloat16:
            lower = ("--precision", "bfloat16")
            commands["tenon_bfloat16"] = [*commands["tenon"], *lower]
            check_agreement(answers, answers_of("tenon_bfloat16", *lower), BFLOAT16_TOLERANCE, NAMES["tenon_bfloat16"])
        if case.has_isolated:
            isolating = ("--isolate", "cpu-onednn")
            commands["isolated"] = [*commands["tenon"], *isolating]
            check_agreement(answers, answers_of("isolated", *isolating), case.tolerance, NAMES["isolated"])
        rounds: dict[str, list[Figures]] = {engine: [] for engine in commands}
        for turn in range(case.rounds or settings.rounds):
            for engine, command in commands.items():
                saving = ["--outputs", engine] if turn == 0 and engine in peers else []
                figures = json.loads(_execute(engine, [*command, *saving], folder, settings))
                if saving:
                    tolerance = BFLOAT16_TOLERANCE if engine in BFLOAT16 else case.tolerance
                    check_agreement(answers, feeds.load(folder / engine), tolerance, NAMES[engine])
                if engine == "tenon":
                    from_python = json.loads(_execute(engine, first_call, folder, settings))
                    figures["first_result_ms"] = from_python["first_result_ms"]
                figures["latency_ms"] = figures[latency]
                rounds[engine].append({figure: figures[figure] for figure in FIGURES})
    return rounds


def race_generation(case: Generation, folder: Path, settings: Settings) -> dict[int, dict[str, list[Figures]]]:
    """Returns, for each length of prompt, each engine's figures in each round."""
    prompts = json.dumps([published.prompt(length) for length in case.lengths])
    rounds: dict[int, dict[str, list[Figures]]] = {length: {} for length in case.lengths}
    texts: dict[str, list[list[int]]] = {}
    for _ in range(settings.rounds):
        for engine in GENERATORS:
            script = Path(__file__).with_name("generator.py")
            command = [sys.executable, script, engine, folder, "--threads", settings.threads]
            answers = json.loads(_execute(engine, command, folder, settings, prompts))
            texts[engine] = [answer["tokens"][: case.agreed_tokens] for answer in answers]
            for length, answer in zip(case.lengths, answers, strict=True):
                rounds[length].setdefault(engine, []).append({phase: answer[phase] for phase in PHASES})
        if texts["tenon"] != texts["onnxruntime"]:
            raise CaseFailed(f"Tenon wrote the tokens {texts['tenon']}, and ONNX Runtime {texts['onnxruntime']}")
    return rounds
