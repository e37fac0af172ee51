"""The parts that run whole models: against PyTorch's answers, and beside its times."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from placement import detours
from scenarios import DECODER, SCENARIOS
from session import TENON, CheckError, Session

TOLERANCES = {"float32": 0.002, "tf32": 0.05, "float16": 0.01}
#: Rounding grows with a network's depth, so float16 may be this many times as far off as PyTorch's own.
MOST_TIMES_PEER_ERROR = 4


@dataclass(frozen=True)
class Case:
    session: Session
    model: str
    dtype: str

    def __str__(self) -> str:
        return f"{self.model} {self.dtype}"

    @property
    def folder(self) -> Path:
        return Path(self.session.arguments.work, f"{self.model}-{self.dtype}")

    def export(self, *scenarios: str) -> str:
        if not all((self.folder / name / "about.json").exists() for name in scenarios):
            self.session.script("seeded_model.py", self.model, self.dtype, self.folder, *scenarios)
        return ""

    def about(self, scenario: str) -> dict[str, float]:
        if not (file := self.folder / scenario / "about.json").exists():
            raise CheckError("it was not exported")
        return dict(json.loads(file.read_text()))

    def tolerance(self, scenario: str) -> float:
        least = TOLERANCES[self.session.arguments.precision if self.dtype == "float32" else self.dtype]
        return max(least, MOST_TIMES_PEER_ERROR * self.about(scenario)["peer_error"])

    def options(self) -> list[str | Path]:
        return ["--backends", self.session.arguments.backends, "--config", self.session.arguments.work / "tenon.toml"]

    def tenon(self, command: str, *more: str | Path) -> str:
        return self.session.output_of(TENON, command, self.folder / "model.onnx", *self.options(), *more)

    def verify(self, scenario: str) -> None:
        """With the scenario's first feed."""
        inputs: list[str | Path] = ["--inputs", self.folder / scenario / "inputs_0"]
        tolerance = self.tolerance(scenario)
        plan = json.loads(self.tenon("plan", *inputs, "--json"))
        if self.session.device == "cuda" and (found := detours(plan, self.session.backend)):
            raise CheckError("; ".join(found))
        self.tenon("verify", *inputs, "--expect", self.folder / scenario / "expected_0", "--tolerance", str(tolerance))

    def check(self) -> str:
        scenarios = ("batch 1", "traced")
        self.export(*scenarios)
        for scenario in scenarios:
            self.verify(scenario)
        return f"within {max(map(self.tolerance, scenarios)):.2g} of PyTorch"

    def timing_options(self) -> list[str]:
        return ["--precision", self.session.arguments.precision, "--seconds", str(self.session.arguments.seconds)]

    def race(self, scenario: str) -> str:
        self.verify(scenario)
        count = int(self.about(scenario)["feeds"])
        inputs = [
            word for feed in range(count) for word in ("--inputs", str(self.folder / scenario / f"inputs_{feed}"))
        ]
        own = json.loads(self.tenon("bench", *inputs, "--seconds", str(self.session.arguments.seconds), "--json"))
        peer = json.loads(self.session.script("race.py", self.model, self.dtype, scenario, *self.timing_options()))
        return standing(own["median_ms" if count == 1 else "mean_ms"], peer, is_batch_1=scenario == "batch 1")

    def decode(self) -> str:
        self.session.require_package()
        self.export("batch 1")
        options = [*self.options(), *self.timing_options(), "--tokens", str(self.session.arguments.tokens)]
        options += ["--tolerance", str(self.tolerance("batch 1"))]
        times = json.loads(
            self.session.script("decode.py", self.model, self.dtype, self.folder / "model.onnx", *options)
        )
        return standing(times["own_ms"], times, is_batch_1=True)


def standing(own_ms: float, peer: dict[str, Any], *, is_batch_1: bool) -> str:
    """The targets are the time of PyTorch's graphs, and at batch 1 also half of its eager time."""
    text = f"{own_ms:.3f} ms, {own_ms / peer['eager_ms']:.2f} x PyTorch eager ({peer['eager_ms']:.3f} ms), "
    targets = [peer["eager_ms"] / 2] if is_batch_1 else []
    if "graphs_ms" in peer:
        text += f"{own_ms / peer['graphs_ms']:.2f} x CUDA graphs ({peer['graphs_ms']:.3f} ms)"
        targets.append(peer["graphs_ms"])
    else:
        text += f"no CUDA graphs ({peer['no_graphs']})"
    return f"{text}, target {'met' if own_ms <= min(targets) else 'missed'}" if targets else text


def cases_of(session: Session) -> list[Case]:
    return [Case(session, model, dtype) for model in session.arguments.models for dtype in session.arguments.dtypes]


def check_models(session: Session) -> None:
    session.check_together({str(case): case.check for case in cases_of(session)})


def time_models(session: Session, scenario: str) -> None:
    cases = [case for case in cases_of(session) if scenario in SCENARIOS[case.model]]
    session.check_together({f"export of {case}": partial(case.export, scenario) for case in cases})
    for case in cases:
        session.check(f"{case}, {scenario}", partial(case.race, scenario))


def time_decoding(session: Session) -> None:
    for case in cases_of(session):
        if case.model == DECODER:
            session.check(f"{case}, for each token", case.decode)
