"""`tenon plugin check` passes the bundled plugins, and catches a planted fault of each kind."""

import json
from pathlib import Path

import pytest

PLANTED = Path(__file__).resolve().parents[2] / "build/staged/tests/cli/libplanted.so"


def check(tenon, *words, status=0):
    """The details, by verdict and name."""
    report = {"passed": {}, "failed": {}, "skipped": {}}
    for row in json.loads(tenon("plugin", "check", *words, "--json", status=status).stdout)["checks"]:
        report[row["verdict"]][row["name"]] = row["detail"]
    return report


@pytest.mark.parametrize(
    ("plugin", "settings", "checked"),
    [
        ("reference", "", ["Conv", "Gather", "NonZero", "StringConcat"]),
        ("cpu-onednn", "", ["Conv", "MatMul", "Softmax", "region: attention", "region: depthwise block"]),
        ("foo", "", ["device memory", "streams and events", "Conv", "SuperFOO", "region: quantised Conv"]),
        ("foo", "regions = true", ["region: element-wise branches"]),
        ("bcq", "", ["BCQFullyConnected", "BCQGather"]),
        ("ort-contrib", "", ["BiasGelu"]),
    ],
)
def test_a_bundled_plugin_passes(tenon, plugin, settings, checked):
    tenon.write("config.toml", f"[backend.{plugin}]\n{settings}" if settings else "")
    assert set(checked) <= set(check(tenon, plugin, "--config", "config.toml")["passed"])


@pytest.mark.parametrize("has_device", [False, True])
def test_the_backend_passes_with_nothing_planted(tenon, has_device):
    tenon.environment |= {"PLANTED_DEVICE": "1"} if has_device else {}
    operators = {"Relu", "Halve", "Positives", "Tally", "Noise", "Bump"}
    expected = {"device memory", "streams and events"} if has_device else operators
    assert expected <= set(check(tenon, PLANTED)["passed"])


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("table", "loading", "too short"),
        ("wrong", "Relu", "differs from reference's"),
        ("overrun", "Relu", "writes past the end of output 0"),
        ("scratch", "Relu", "writes past the end of its scratch memory"),
        ("input", "Relu", "changes input 0"),
        ("unwritten", "Relu", "leaves part of output 0 unwritten"),
        ("in-place", "Relu", "allows output 0 in place of input 0"),
        ("threads", "Relu", "differs when calls repeat and overlap"),
        ("crash", "Relu", "crashed with signal 6"),
        ("hang", "Relu", "hung for 3 s"),
        ("rule", "Halve", "leaves part of output 0 unwritten"),
        ("sized", "Positives", "writes past the end of output 0"),
        ("state", "Tally", "writes past the end of its state"),
        ("random", "Noise", "writes past the end of output 0"),
        ("mutating", "Bump", "writes past the end of output 0"),
        ("offset", "device memory", "an upload at an offset"),
        ("order", "streams and events", "does not keep its order"),
        ("event", "streams and events", "ends before the work that the event stands for"),
    ],
)
def test_a_planted_fault_is_caught(tenon, fault, name, words):
    tenon.environment["PLANTED_FAULT"] = fault
    tenon.environment |= {"PLANTED_DEVICE": "1"} if fault in ("offset", "order", "event") else {}
    patience = 3 if fault == "hang" else 60
    assert words in check(tenon, PLANTED, "--only", name, "--timeout", patience, status=1)["failed"][name]


def test_the_report_goes_on_after_a_crash(tenon):
    tenon.environment["PLANTED_FAULT"] = "crash"
    report = check(tenon, PLANTED, status=1)
    assert "region: Conv, Relu" in report["failed"]
    assert "Halve" in report["passed"]


def test_a_stray_symbol_is_named(tenon):
    report = check(tenon, PLANTED.with_name("libplanted_export.so"), "--only", "symbols", status=1)
    assert "stray_symbol" in report["failed"]["exported symbols"]


def test_a_given_model_is_checked_too(tenon):
    tenon.model("(float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }")
    assert "the given model" in check(tenon, PLANTED, "--model", "m.onnx", "--only", "model")["passed"]
    tenon.environment["PLANTED_FAULT"] = "scratch"
    assert "the given model" in check(tenon, PLANTED, "--model", "m.onnx", "--only", "model", status=1)["failed"]
