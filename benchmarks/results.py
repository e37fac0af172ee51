"""What a run of the benchmark found, and its form as JSON."""

import json
import statistics
from dataclasses import asdict, dataclass
from typing import Self

ENGINES = {"tenon": "Tenon", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
GENERATORS = {"tenon": "Tenon", "genai": "onnxruntime-genai", "onnxruntime": "ONNX Runtime"}
# OpenVINO as installed multiplies in bfloat16 where the processor can.
BFLOAT16 = {"tenon_bfloat16": "Tenon in bfloat16", "openvino_installed": "OpenVINO as installed"}
NAMES = ENGINES | GENERATORS | BFLOAT16 | {"provider": "Tenon's execution provider", "isolated": "Tenon, isolated"}
PHASES = {"prompt_ms": "Prompt", "token_ms": "Token"}
FIGURES = {"latency_ms": "Latency", "first_result_ms": "Time to first result", "peak_rss_mb": "Peak memory"}

# A value for each of FIGURES, or of PHASES.
Figures = dict[str, float]


@dataclass(frozen=True)
class Result:
    name: str
    description: str
    group: str
    # For each engine that took part, its figures in each round.
    rounds: dict[str, list[Figures]]

    def figure(self, engine: str, figure: str) -> float:
        return statistics.median(figures[figure] for figures in self.rounds[engine])

    def ratio(self, figure: str) -> float:
        """Tenon's figure over that of the peer that is better at it, so under 1 is ahead."""
        peers = self.rounds.keys() - {"tenon", "provider", "isolated", *BFLOAT16}
        return self.figure("tenon", figure) / min(self.figure(peer, figure) for peer in peers)


@dataclass(frozen=True)
class Results:
    # The hardware, the versions and the options, as labels and values.
    setup: dict[str, str]
    cases: list[Result]
    # One for each model and length of prompt.
    generations: list[Result]

    def groups(self) -> dict[str, list[Result]]:
        return {case.group: [other for other in self.cases if other.group == case.group] for case in self.cases}

    def mean_ratio(self, figure: str) -> float:
        return statistics.geometric_mean(case.ratio(figure) for case in self.cases)

    def to_json(self) -> str:
        ratios = {case.name: {figure: case.ratio(figure) for figure in FIGURES} for case in self.cases}
        return json.dumps({**asdict(self), "ratios": ratios}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        document = json.loads(text)
        return cls(document["setup"], *([Result(**row) for row in document[key]] for key in ("cases", "generations")))


def is_behind(ratio: float) -> bool:
    """As printed, so that a ratio that reads 1.00 is never marked."""
    return round(ratio, 2) > 1
