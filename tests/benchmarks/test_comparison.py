"""The parts of the peer comparison that need no peer."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import chart
import feeds
import peer
import report
from cases import CASES, Case
from engines import CaseFailed, Settings, check_agreement, fixed_sizes, race
from results import FIGURES, Result, Results

ROOT = Path(__file__).resolve().parents[2]


def rounds(*rows):
    return [dict(zip(FIGURES, row, strict=True)) for row in rows]


RESULTS = Results(
    {"Hardware": "an abacus"},
    [
        Result(
            "both",
            "Q & A",
            "First",
            {
                "tenon": rounds((1, 30, 10), (90, 30, 10), (2, 30, 10)),
                "onnxruntime": rounds((8, 10, 50)),
                "openvino": rounds((4, 20, 40)),
            },
        ),
        Result("one", "Alone", "Second", {"tenon": rounds((250, 1, 1)), "onnxruntime": rounds((125, 3, 1))}),
    ],
    [],
)


def test_a_ratio_takes_the_median_round_and_the_better_peer_at_that_figure():
    assert [RESULTS.cases[0].ratio(figure) for figure in FIGURES] == [0.5, 3, 0.25]
    assert Results.from_json(RESULTS.to_json()) == RESULTS


def test_the_table_marks_where_tenon_is_behind():
    assert report.markdown(RESULTS).splitlines()[2:] == [
        "| `both` | Q & A | 2.00 | 8.00 | 4.00 | 0.50 | **3.00** (30 ms) | 0.25 (10 MiB) |",
        "| `one` | Alone | 250 | 125 |  | **2.00** | 0.33 (1 ms) | 1.00 (1 MiB) |",
        "|  | Geometric mean |  |  |  | 1.00 | 1.00 | 0.50 |",
        "",
        "- Hardware: an abacus",
    ]


def test_the_provider_is_no_peer_and_generation_has_its_own_table():
    times = {"tenon": 2, "provider": 1, "onnxruntime": 4}
    case = Result("net", "Net", "First", {engine: rounds((time, 1, 1)) for engine, time in times.items()})
    times = {"tenon": (10, 3), "genai": (20, 4), "onnxruntime": (40, 2)}
    phases = {engine: [{"prompt_ms": prompt, "token_ms": token}] for engine, (prompt, token) in times.items()}
    lines = report.markdown(Results({}, [case], [Result("chat", "Chat", "", phases)])).splitlines()
    assert case.ratio("latency_ms") == 0.5
    assert "| `net` | 1.00 | 0.50 | 0.25 |" in lines
    assert "| `chat` | Chat | Prompt | 10.0 | 20.0 | 40.0 | 0.50 |" in lines
    assert "| `chat` | Chat | Token | 3.00 | 4.00 | 2.00 | **1.50** |" in lines


def test_the_comparison_in_bfloat16_has_its_own_table():
    times = {"tenon": 6, "openvino": 8, "tenon_bfloat16": 3, "openvino_installed": 5}
    case = Result("net", "Net", "First", {engine: rounds((time, 1, 1)) for engine, time in times.items()})
    assert case.ratio("latency_ms") == 0.75
    assert "| `net` | 3.00 | 5.00 | 0.60 |" in report.markdown(Results({}, [case], [])).splitlines()


def test_isolation_is_no_peer_and_has_its_own_table():
    times = {"tenon": 2, "isolated": 2.1, "onnxruntime": 4}
    case = Result("net", "Net", "First", {engine: rounds((time, 1, 1)) for engine, time in times.items()})
    assert case.ratio("latency_ms") == 0.5
    assert "| `net` | 2.10 | 1.05 |" in report.markdown(Results({}, [case], [])).splitlines()


def test_the_chart_has_a_bar_for_each_ratio():
    parts = ElementTree.fromstring(chart.draw(RESULTS))
    bars = [part for part in parts if part.get("class") in ("ahead", "behind")]
    assert [bar.get("class") == "behind" for bar in bars] == [False, True, False, True, False, False]
    assert float(bars[0].get("width")) == chart.UNIT / 2
    assert float(bars[1].get("width")) < chart.PANEL


def test_updating_the_page_replaces_only_its_figures(tmp_path):
    page = tmp_path / "performance.md"
    text = (ROOT / "docs/performance.md").read_text()
    page.write_text(text)
    for _ in range(2):
        report.update_page(RESULTS, page)
    updated = page.read_text()
    assert updated.count("Geometric mean") == updated.count("an abacus") == 1
    assert updated.startswith(text.partition(report.BEGIN)[0]) and updated.endswith(text.partition(report.END)[2])
    assert (tmp_path / "performance.svg").exists()


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([1, 102], [1, 100]), ([1, np.nan], [1, 100]), ([1, 1], [1, np.inf]), ([0, 0], [0, 0]), ([[1, 100]], [1, 100])],
)
def test_answers_that_differ_or_say_nothing_fail(actual, expected):
    check_agreement({"y": np.float32([1.5, 100])}, {"y": np.float32([1, 100])}, 0.01, "Peer")
    with pytest.raises(CaseFailed, match="Peer"):
        check_agreement({"y": np.float32(actual)}, {"y": np.float32(expected)}, 0.01, "Peer")


def test_peers_are_told_just_the_sizes_that_never_change():
    graph = onnx.parser.parse_graph("g (int64[batch, length] tokens, int64[batch, 5] mask) => (y) { y = Neg(mask) }")
    assert fixed_sizes(graph, feeds.sentences(1, 5)) == {"batch": 1, "length": 5}
    assert fixed_sizes(graph, feeds.sentences(2, 5, 6)) == {"batch": 2}
    assert len({feed["tokens"].shape for feed in CASES["sizes_2000"].feeds()}) == 2000


def test_a_peer_calls_every_feed_however_short_the_time():
    called = []
    assert len(peer.time_calls(called.append, ["a", "b", "c"], seconds=0)) == 3
    assert called == ["a", "b", "c"]


def test_tenon_takes_the_command_line_that_a_race_gives_it(tmp_path):
    model = tmp_path / "model.onnx"
    text = '<ir_version: 10, opset_import: ["": 21]> main (float[batch] features) => (y) { y = Neg(features) }'
    onnx.save(onnx.parser.parse_model(text), model)
    settings = Settings(ROOT / "build/stage/bin/tenon", threads=1, seconds=0.01, rounds=2)
    found = race(
        Case("negate", "", lambda: feeds.features(2) + feeds.features(3), callers=2, peers=()), model, settings
    )
    assert [[figures[name] > 0 for name in FIGURES] for figures in found["tenon"]] == 2 * [3 * [True]]
    with pytest.raises(CaseFailed, match="Tenon ended with status 1"):
        race(Case("negate", "", lambda: feeds.features(2, 2), peers=()), model, settings)
