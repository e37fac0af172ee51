"""The commands, flags, environment variables, pass names and JSON of release 1.0.

A later release may add to these tables, and may change nothing.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tenon

STORED = Path(__file__).parent / "stored/1.0"
COMMON = """--backends cpu-onednn,reference --plugin bcq --plugin ort-contrib --dim batch=2 --dim width=1..8
    --config empty.toml --threads 1 --disable-pass capture,remove-dead --disable-pass all --seed 3 --cache cache -vv"""
FEEDS = "--inputs in --input x=in/x.npy"
COMMANDS = [
    f"run model.onnx {COMMON} {FEEDS} --inputs in --outputs out --format npy",
    f"run model.onnx {FEEDS} --outputs out --format pb -v",
    f"shapes model.onnx {COMMON} --json",
    f"plan model.onnx {COMMON} {FEEDS} --json",
    "plan model.onnx --dot",
    f"bench model.onnx {COMMON} {FEEDS} --inputs in --runs 2 --callers 2 --profile trace.json --json",
    "bench model.onnx --seconds 0.001",
    f"verify model.onnx {COMMON} {FEEDS} --expect in --tolerance 0.001",
    f"compile model.onnx {COMMON} {FEEDS} --inputs in",
    f"plugin list {COMMON} --json",
    f"plugin check reference {COMMON} --model model.onnx --inputs in --only model --timeout 100 --json",
    "plugin new op mine",
    "plugin new backend mine folder",
    *["--version", "--help", "-h", "run --help", "run -h"],
]
CORE_PASSES = "fold-sizes fold-constants drop-copies merge-repeats raise-composites remove-dead reuse-in-place capture"
CPU_PASSES = (
    "attention rotary-embedding image-tokens linear residual-normalization elementwise-chains convolution channel-norm"
)

# A dict gives keys that must be there, "*" standing for every key. A list gives what each item must be.
TEXT, NUMBER = str | None, int | float
OPERAND = {"name": str, "type": str, "layout": TEXT}
OPERATORS = [{"op": str, "backend": str, "steps": int, "ms": NUMBER}]
EVENT = {"name": str, "cat": str, "ph": str, "ts": NUMBER, "dur": NUMBER, "pid": int, "tid": int, "args": dict}
STEP = {"op": str, "backend": str, "nodes": list, "reason": TEXT, "segment": int}
REPORTS = {
    "shapes model.onnx": {
        "inputs": [str],
        "outputs": [str],
        "conditions": [{"condition": str, "source": str}],
        "assumptions": list,
        "aliases": dict,
        "values": {"*": {"dtype": str, "shape": [int | str]}},
    },
    "plan model.onnx --inputs in": {
        "dims": {"batch": int},
        "arena_bytes": int,
        "live_peak_bytes": int,
        "steps": [STEP | {"inputs": [OPERAND], "outputs": [OPERAND]}],
    },
    "bench model.onnx --runs 2 --profile trace.json": {
        **dict.fromkeys(("median_ms", "mean_ms", "min_ms", "p90_ms", "first_result_ms", "peak_rss_mb"), NUMBER),
        "runs": int,
        "operators": OPERATORS,
    },
    "plugin list": {
        "plugins": [
            dict.fromkeys(("kind", "version", "description", "file", "error"), TEXT)
            | {"name": str, "operators": list, "kernel_count": int}
        ]
    },
    "plugin check reference --only Neg": {"checks": [{"name": str, "verdict": str, "detail": str}]},
}


def check(value, form, path="$"):
    if isinstance(form, dict):
        assert isinstance(value, dict) and value, path
        for key, part in (dict.fromkeys(value, form["*"]) if "*" in form else form).items():
            assert key in value, f"{path} has no {key}"
            check(value[key], part, f"{path}.{key}")
    elif isinstance(form, list):
        assert isinstance(value, list) and value, path
        for item in value:
            check(item, form[0], f"{path}[]")
    else:
        assert isinstance(value, form), path


@pytest.fixture
def run(tmp_path):
    """Runs a command line in a folder with the stored model, and its input and its output in `in`."""
    shutil.copy(STORED / "model.onnx", tmp_path)
    (tmp_path / "empty.toml").touch()
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/x.npy", np.float32([[1, 0], [0, -1]]))
    np.save(tmp_path / "in/y.npy", np.float32([[-1, -2, -3], [0, 0, 0]]))

    def run_line(line, status=0, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TENON_")} | variables
        command = [tenon.prefix() / "bin/tenon", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run_line


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: "-".join(line.split()[:3]))
def test_a_command_keeps_its_flags(run, line):
    assert run(line).stdout


def test_the_exit_statuses_and_the_output_files_stay(run, tmp_path):
    run("run absent.onnx", status=1)
    run("run model.onnx --absent", status=2)
    run("run model.onnx --inputs in --outputs one")
    run("run model.onnx --inputs in --inputs in --outputs two --format pb")
    assert all((tmp_path / name).is_file() for name in ("one/y.npy", "two/0/output_0.pb", "two/1/output_0.pb"))


def test_each_pass_name_is_accepted(run):
    names = CORE_PASSES.split() + [f"cpu-onednn.{name}" for name in CPU_PASSES.split()]
    run(f"verify model.onnx --disable-pass {','.join(names)}")
    assert "no pass is named" in run("verify model.onnx --disable-pass cpu-onednn.absent", status=1).stderr


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("TENON_BACKENDS", ["reference", "cpu-onednn,reference"], "absent"),
        ("TENON_PLUGINS", ["bcq,ort-contrib"], "absent"),
        ("TENON_THREADS", ["0", "2"], "several"),
        ("TENON_LOG", ["debug", "info", "warning", "error", "off"], "loud"),
        ("TENON_SYNCHRONOUS", ["1", "0", "true", "false"], "perhaps"),
    ],
)
def test_an_environment_variable_is_read(run, name, good, bad):
    for value in good:
        run("run model.onnx --inputs in", **{name: value})
    assert bad in run("run model.onnx --inputs in", status=1, **{name: bad}).stderr


def test_plugins_are_found_along_the_plugin_path(run, tmp_path):
    (tmp_path / "libtenon_elsewhere.so").touch()
    listing = json.loads(run("plugin list --json", TENON_PLUGIN_PATH=f"{tmp_path}/in:{tmp_path}").stdout)
    kinds = {plugin["name"]: plugin["kind"] for plugin in listing["plugins"]}
    expected = {"elsewhere": None, "cpu-onednn": "backend", "reference": "backend"}
    assert (expected | {"bcq": "operators", "ort-contrib": "operators"}).items() <= kinds.items()


@pytest.mark.parametrize("line", REPORTS)
def test_a_report_keeps_its_keys_and_their_types(run, line):
    check(json.loads(run(f"{line} --json").stdout), REPORTS[line])


def test_a_trace_keeps_its_keys(run, tmp_path):
    run("bench model.onnx --runs 2 --profile trace.json")
    profile = tenon.load(tmp_path / "model.onnx").profile({"x": [[1, 2]]})
    check(profile["operators"], OPERATORS)
    for trace in (json.loads((tmp_path / "trace.json").read_text()), profile["trace"]):
        check(trace, {"displayTimeUnit": str, "traceEvents": [EVENT]})
        steps = [event["args"] for event in trace["traceEvents"] if (event["name"], event["cat"]) != ("call", "call")]
        check(steps, [{"backend": str, "nodes": list, "inputs": str, "outputs": str}])
        assert len(steps) < len(trace["traceEvents"])


def test_shapes_keeps_its_rarer_forms(run, tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        main (float[N, 2] x, seq(float[2]) list, optional(float[2]) maybe, float[] any) => (int64[2, ?] at) {
            at = NonZero(x) }""")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a + b"
    onnx.save(model, tmp_path / "rare.onnx")
    report = json.loads(run("shapes rare.onnx --json").stdout)
    values = report["values"]
    assert report["aliases"] == {values["x"]["shape"][0]: "a + b"}
    assert values["list"]["sequence"] is values["maybe"]["optional"] is True
    assert (values["any"]["shape"], values["at"]["shape"]) == (None, [2, None])
