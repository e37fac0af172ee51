"""`tenon bench`."""

import json

import numpy as np


def test_figures(tenon, negate):
    figures = tenon.json("bench", "m.onnx", "--runs", 7)
    assert figures["runs"] == 7
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["p90_ms"]
    assert figures["first_result_ms"] > 0


def test_each_caller_makes_every_call_in_its_own_memory(tenon, negate):
    tenon.save("in", x=np.ones(4 << 20, np.float32))
    words = ["bench", "m.onnx", "--inputs", "in", "--runs", 3]
    one, four = (tenon.json(*words, "--callers", callers) for callers in (1, 4))
    assert (one["runs"], four["runs"]) == (3, 12)
    assert four["peak_rss_mb"] > one["peak_rss_mb"] + 40
    assert "--callers" in tenon.refusal(*words, "--callers", 0, status=2)


def test_peak_memory_is_the_programs_own(tenon, negate):
    ballast = np.ones(256 << 20, np.uint8)
    small = tenon.json("bench", "m.onnx", "--runs", 1, "--dim", "N=1")["peak_rss_mb"]
    assert small < ballast.nbytes >> 20
    tenon.save("in", x=np.ones(8 << 20, np.float32))
    assert tenon.json("bench", "m.onnx", "--runs", 1, "--inputs", "in")["peak_rss_mb"] > small + 48


def test_a_profile_has_each_step_of_each_feed(tenon, negate):
    tenon.save("longer", x=np.float32([1, 2, 3]))
    words = ["bench", "m.onnx", "--inputs", "in", "--inputs", "longer", "--runs", 4, "--backends", "reference"]
    assert ["Neg", "reference"] in [
        line.split()[:2] for line in tenon(*words, "--profile", "t.json").stdout.split("\n")
    ]
    events = json.loads((tenon.folder / "t.json").read_text())["traceEvents"]
    steps = [event for event in events if event["name"] == "Neg"]
    assert [step["args"]["outputs"] for step in steps] == 2 * ["float32[2]"] + 2 * ["float32[3]"]
    assert all(step["ph"] == "X" and step["dur"] >= 0 and step["args"]["nodes"] == ["flip"] for step in steps)


def test_random_data_suits_ids_masks_and_every_type(tenon):
    text = """(int64[B, S] ids, int64[B, S] mask, string[2] s, float16[3] h, int4[3] q, bool[2] b, seq(float[2]) list)
        => (y, ratio, s, h, q, b, list) { y = Gather(table, ids) ratio = Div(ids, mask) }"""
    tenon.model(text, table=np.zeros((2, 4), np.float32))
    assert tenon.json("bench", "m.onnx", "--runs", 2)["runs"] == 2


def test_an_output_may_change_size_between_calls(tenon):
    tenon.model("(float[64] x) => (y) { r = RandomUniformLike(x) over = Greater(r, x) y = NonZero(over) }")
    assert tenon.json("bench", "m.onnx", "--runs", 20)["runs"] == 20
