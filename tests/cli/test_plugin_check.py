"""`tenon plugin check` passes the bundled plugins, and catches a planted fault of each kind."""

import json
import platform
import shlex
import subprocess
from pathlib import Path

import onnx
import pytest

PLANTED = Path(__file__).resolve().parents[2] / "build/staged/tests/cli/libplanted.so"
LAYERS = PLANTED.with_name("libplanted_layers.so")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the fault is planted in MXCSR")


@pytest.fixture(autouse=True)
def keep_failing_cases_in_the_scratch_folder(tenon):
    tenon.environment["TMPDIR"] = str(tenon.folder)


def check(tenon, *words, status=0):
    """The details, by verdict and name."""
    report = {"passed": {}, "failed": {}, "skipped": {}}
    for row in json.loads(tenon("plugin", "check", *words, "--json", status=status).stdout)["checks"]:
        report[row["verdict"]][row["name"]] = row["detail"]
    return report


@pytest.mark.parametrize(
    ("plugin", "checked"),
    [
        ("reference", ["Conv", "Gather", "NonZero", "StringConcat"]),
        ("cpu-onednn", ["Conv", "GroupQueryAttention", "Softmax", "region: attention", "fusion: Clip's bounds"]),
        ("foo", ["device memory", "streams and events", "Conv", "SuperFOO", "region: quantised Conv"]),
        ("bcq", ["BCQFullyConnected", "BCQGather"]),
        ("ort-contrib", ["BiasGelu"]),
    ],
)
def test_a_bundled_plugin_passes(tenon, plugin, checked):
    assert set(checked) <= set(check(tenon, plugin)["passed"])


def test_the_regions_of_foo_pass(tenon):
    tenon.write("config.toml", "[backend.foo]\nregions = true")
    assert (
        "region: element-wise branches" in check(tenon, "foo", "--config", "config.toml", "--only", "region")["passed"]
    )


@pytest.mark.parametrize(
    ("plugin", "environment", "checked"),
    [
        (PLANTED, {}, ["Relu", "Halve", "Positives", "Tally", "Noise", "Bump"]),
        (PLANTED, {"PLANTED_DEVICE": "heap"}, ["device memory", "streams and events", "Neg"]),
        (PLANTED, {"PLANTED_DEVICE": "pool"}, ["device memory", "device memory leaks", "Neg"]),
        (LAYERS, {}, ["Conv", "LpPool", "fusion: Clip's bounds", "Push", "Gate", "gradient of SignedSquare"]),
        (LAYERS, {"PLANTED_PASSES": "1"}, ["Conv", "MaxPool", "Softmax", "Shrink"]),
    ],
)
def test_the_backend_passes_with_nothing_planted(tenon, plugin, environment, checked):
    tenon.environment |= environment
    assert set(checked) <= set(check(tenon, plugin)["passed"])


def test_a_bounded_cache_is_no_leak(tenon):
    tenon.environment["PLANTED_FAULT"] = "cache"
    assert "Relu" in check(tenon, PLANTED, "--only", "Relu")["passed"]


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
        ("give-up", "Relu", 'its run step says "unsupported"'),
        ("give-up", "Halve", 'every run says "unsupported"'),
        ("give-up-once", "Relu", 'its run step says "unsupported"'),
        ("leak-run", "Relu", "of memory each time that it runs"),
        ("leak-large-run", "Relu", "MiB of memory each time that"),
        ("leak-mapping", "Relu", "1.0 MiB of memory each time that it runs"),
        ("leak-prepare", "Relu", "each time that the model is loaded, run and dropped"),
        ("leak-start", "two runtimes at once, then a third", "each time that a runtime starts and stops"),
        ("rounding", "Relu", "rounding mode"),
        ("rounding-prepare", "Relu", "rounding mode"),
        pytest.param("flush", "Relu", "flushes subnormal numbers", marks=on_x86),
        pytest.param("unflush", "Relu", "flushes subnormal numbers", marks=on_x86),
        pytest.param("flush-at-load", "loading", "-ffast-math", marks=on_x86),
        ("remainder-23", "Relu", "unwritten"),
        ("remainder-33", "Relu", "97]: "),
        ("long-axis", "Relu", "66001]: "),
    ],
)
def test_a_planted_fault_is_caught(tenon, fault, name, words):
    tenon.environment["PLANTED_FAULT"] = fault
    patience = 3 if fault == "hang" else 60
    assert words in check(tenon, PLANTED, "--only", name, "--timeout", patience, status=1)["failed"][name]


@pytest.mark.parametrize(
    ("device", "fault", "only", "name", "words"),
    [
        ("heap", "offset", "device memory", "device memory", "an upload at an offset"),
        ("heap", "order", "streams", "streams and events", "does not keep its order"),
        ("heap", "event", "streams", "streams and events", "ends before the work that the event stands for"),
        ("heap", "leak-buffer", "device memory", "device memory", "it leaks about"),
        ("heap", "leak-event", "device memory", "device memory", "it leaks about"),
        ("pool", "leak-buffer", "device memory", "device memory leaks", "device memory each time that they are made"),
        ("pool", "leak-in-kernel", "Neg", "device memory leaks", "32.0 KiB of device memory each time that the model"),
    ],
)
def test_a_fault_of_a_device_is_caught(tenon, device, fault, only, name, words):
    tenon.environment |= {"PLANTED_DEVICE": device, "PLANTED_FAULT": fault}
    assert words in check(tenon, PLANTED, "--only", only, status=1)["failed"][name]


DIFFERS = "differs from reference's"
FAULTS_OF_STANDARD_LAYERS = [
    ("dilation-with-groups", "Conv"),
    ("bias-with-strides", "Conv"),
    *[
        (fault, pool)
        for fault in ("pool-dilation", "dilation-with-pads")
        for pool in ("MaxPool", "AveragePool", "LpPool")
    ],
    ("ceil-with-pads", "AveragePool"),
    ("bias-with-limit", "Shrink"),
    ("no-lower-bound", "Clip"),
    ("crossed-bounds", "Clip"),
    ("fused-lower-bound", "fusion: Clip's bounds"),
    ("fused-upper-bound", "fusion: Clip's bounds"),
    *[(fault, op) for fault in ("no-maximum", "maximum-from-zero", "long-row") for op in ("Softmax", "LogSoftmax")],
    ("naive-softplus", "Softplus"),
]


@pytest.mark.parametrize(("fault", "name"), FAULTS_OF_STANDARD_LAYERS)
def test_a_wrong_result_is_caught(tenon, fault, name):
    tenon.environment["PLANTED_FAULT"] = fault
    assert DIFFERS in check(tenon, LAYERS, "--only", name, status=1)["failed"][name]


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ("dilation-with-pads", "LpPool"),
        ("bias-with-limit", "Shrink"),
        ("long-row", "LogSoftmax"),
        ("naive-softplus", "Softplus"),
    ],
)
def test_single_operators_are_checked_in_a_backend_that_has_only_passes(tenon, fault, name):
    tenon.environment |= {"PLANTED_FAULT": fault, "PLANTED_PASSES": "1"}
    assert DIFFERS in check(tenon, LAYERS, "--only", name, status=1)["failed"][name]


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("channel-remainder", "Conv", DIFFERS),
        ("naive-gate", "Gate", "differs from the decomposition's"),
        ("dense-read", "Neg", "with spare capacity on axis"),
        ("spare-write", "Push", "writes into the spare capacity of output 0"),
        ("stale-append", "Push", "when it appends in place"),
        ("no-preserve", "Push", "overwrites carried state without `preserve`"),
        ("gradient-factor", "gradient of SignedSquare", "finite differences give"),
        ("gradient-sign", "gradient of SignedSquare", "finite differences give"),
        ("gradient-seed", "gradient of SignedSquare", "finite differences give"),
        ("gradient-attribute", "gradient of SignedSquare", "finite differences give"),
    ],
)
def test_a_fault_of_a_layer_is_caught(tenon, fault, name, words):
    tenon.environment["PLANTED_FAULT"] = fault
    assert words in check(tenon, LAYERS, "--only", name, status=1)["failed"][name]


@pytest.mark.parametrize(
    ("plugin", "fault", "name", "status"),
    [
        (LAYERS, "pool-dilation", "LpPool", 1),
        (LAYERS, "naive-gate", "Gate", 1),
        (LAYERS, "gradient-factor", "gradient", 1),
        (PLANTED, "give-up", "Halve", 1),
        (PLANTED, "crash", "region: Conv, Relu", -6),
    ],
)
def test_the_printed_command_repeats_a_failing_case(tenon, plugin, fault, name, status):
    tenon.environment["PLANTED_FAULT"] = fault
    report = tenon("plugin", "check", plugin, "--only", name, "--save", "my cases", status=1).stdout
    command = next(shlex.split(line)[1:] for line in report.splitlines() if line.startswith("  tenon "))
    assert command[1].startswith("my cases/")
    onnx.checker.check_model(tenon.folder / command[1])
    tenon(*command, status=status)
    if name != "gradient":  # That model holds the gradient's nodes, as the plugin wrote them.
        del tenon.environment["PLANTED_FAULT"]
        tenon(*command)


def test_a_saved_case_repeats_a_fault_that_only_the_kit_sees(tenon):
    tenon.environment["PLANTED_FAULT"] = "scratch"
    report = tenon("plugin", "check", PLANTED, "--only", "Relu", status=1).stdout
    command = next(shlex.split(line)[1:] for line in report.splitlines() if line.startswith("  tenon plugin check"))
    assert "past the end of its scratch memory" in tenon(*command, status=1).stdout


def test_saving_overwrites_nothing_and_may_fail(tenon):
    tenon.environment["PLANTED_FAULT"] = "give-up"
    tenon.write("Halve/model.onnx", "mine")
    words = ["plugin", "check", PLANTED, "--only", "Halve", "--json", "--save"]
    assert json.loads(tenon(*words, ".", status=1).stdout)["checks"][-1]["case"] == "./Halve-2"
    assert (tenon.folder / "Halve/model.onnx").read_text() == "mine"
    assert "cannot be saved" in tenon(*words, "Halve/model.onnx", status=1).stderr


def test_a_filter_that_matches_nothing_is_refused(tenon):
    assert 'did you mean "Relu"?' in tenon.refusal("plugin", "check", PLANTED, "--only", "Rleu", status=2)
    assert "--model" in tenon.refusal("plugin", "check", PLANTED, "--only", "model", status=2)
    tenon.environment["PLANTED_PASSES"] = "1"
    assert "takes no part" in check(tenon, LAYERS, "--only", "Tanh", status=1)["failed"]["Tanh"]


def test_the_report_is_printed_as_it_goes(tenon):
    command = [tenon.program, "plugin", "check", PLANTED]
    environment = tenon.environment | {"PLANTED_FAULT": "hang"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as running:
        lines = [running.stdout.readline().split() for _ in range(4)]
        assert running.poll() is None
        running.kill()
    assert lines[-1] == ["passed", "handshake"]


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
