"""Loading, running and inspecting models, and the settings of runtimes."""

import ast
import json
import subprocess
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tenon

ROOT = Path(__file__).resolve().parents[2]
DIGITS = ROOT / "samples/digits/digits.onnx"
X = np.float32([1, -2, 3])


def program_says(*words):
    return subprocess.run([tenon.prefix() / "bin/tenon", *words], capture_output=True, text=True, check=False)


def backends_of(program):
    return {step["backend"] for step in program.plan({"x": X})["steps"]}


@pytest.mark.parametrize("form", [Path, str, Path.read_bytes, onnx.load])
def test_a_model_loads_from_a_path_bytes_or_a_proto(negate, form):
    outputs = tenon.load(form(negate)).run({"x": X})
    assert list(outputs) == ["y"]
    assert_array_equal(outputs["y"], -X, strict=True)


def test_a_program_describes_its_inputs_and_outputs(model):
    text = "(float[N, 2] x, float[2] b) => (float[?, ?] z) { y = Add(x, b) z = Concat<axis = 0>(y, y) }"
    program = tenon.load(model(text, b=np.float32([1, 2])))
    assert [(info.name, info.shape, info.has_default) for info in program.inputs] == [
        ("x", ("N", 2), False),
        ("b", (2,), True),
    ]
    assert [(info.name, info.dtype, info.shape, info.is_sequence, info.is_optional) for info in program.outputs] == [
        ("z", np.float32, ("2*N", 2), False, False)
    ]
    assert program.run({"x": [[0, 0]]})["z"].tolist() == [[1, 2], [1, 2]]
    assert program.run({"x": [[0, 0]], "b": [5, 6]})["z"].tolist() == [[5, 6], [5, 6]]


@pytest.mark.parametrize(
    "feed",
    [
        np.arange(12, dtype=np.float32)[::-3],
        np.broadcast_to(np.float32(2), (4,)),
        np.arange(3, dtype=">f4"),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1),
        np.frombuffer(X.tobytes(), np.float32),
        np.empty(0, np.float32),
    ],
    ids=["strided", "broadcast", "big-endian", "unaligned", "read-only", "empty"],
)
def test_any_layout_of_a_feed_will_do(negate, feed):
    assert tenon.load(negate).run({"x": feed})["y"].tolist() == [-value for value in feed.tolist()]


def test_feeds_and_outputs_are_not_copied(negate):
    feed = np.ones(1 << 20, np.float32)
    # NumPy reports its memory to tracemalloc, and the runtime's limit has room for the output alone.
    tight = tenon.load(negate, config={"limits": {"memory_bytes": feed.nbytes * 3 // 2}})
    tracemalloc.start()
    output = tight.run({"x": feed})["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (output[-1], output.flags.owndata) == (-1, False)
    assert peak < feed.nbytes // 2


def test_outputs_are_the_callers_own_and_feeds_are_let_go(model):
    program = tenon.load(model("(float[3] x) => (float[3] y, float[3] z) { y = Identity(x) z = Identity(w) }", w=X))
    feed = X.copy()
    first = program.run({"x": feed})
    first["y"][:] = first["z"][:] = 0
    second = program.run({"x": feed})
    gone = weakref.ref(feed)
    del program, feed
    assert gone() is None
    assert [second["y"].tolist(), second["z"].tolist(), first["y"].tolist()] == [X.tolist(), X.tolist(), [0, 0, 0]]


def test_strings_sequences_and_optionals_cross(model):
    text = """(string[N] s, seq(float[?]) q, optional(float[3]) o) => (string[N] t, seq(float[?]) r, bool has) {
        t = StringConcat(s, s) first = SequenceAt(q, zero) r = SequenceInsert(q, first) has = OptionalHasElement(o) }"""
    program = tenon.load(model(text, zero=np.array(0)))
    outputs = program.run({"s": np.array(["é", "", "a\0b"]), "q": [X, X[:1]], "o": None})
    assert outputs["t"].tolist() == ["éé", "", "a\0ba\0b"]
    assert [part.tolist() for part in outputs["r"]] == [[1, -2, 3], [1], [1, -2, 3]]
    assert not outputs["has"]
    assert program.run({"s": [b"\xff"], "q": [X], "o": X})["t"][0].encode(errors="surrogateescape") == b"\xff\xff"


def test_errors_have_the_programs_text(model, negate, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float64))
    with pytest.raises(tenon.InvalidError, match="float64") as fed:
        tenon.load(negate).run({"x": X.astype(np.float64)})
    assert str(fed.value) in program_says("run", negate, "--input", f"x={tmp_path}/x.npy").stderr

    clash = model("(float[2] a, float[3] b) => (float[?] y) { [sum] y = Add(a, b) }", "clash.onnx")
    for wrong in (clash, tmp_path / "missing.onnx", tmp_path, tmp_path / "x.npy"):
        for function in (tenon.load, tenon.shapes):
            with pytest.raises(tenon.Error) as loaded:
                function(wrong)
            assert program_says("shapes", wrong).stderr == f"tenon: error: {loaded.value}\n"


@pytest.mark.parametrize(
    ("feeds", "kind", "text"),
    [
        ({"xx": X}, tenon.InvalidError, 'no input named "xx"'),
        ({}, tenon.InvalidError, '"x"'),
        ([X], TypeError, "must be a dict"),
        ({1: X}, TypeError, "must be a string"),
        ({"x": object()}, TypeError, 'input "x": expected an array'),
        ({"x": np.array([1, None])}, tenon.InvalidError, "must hold strings"),
        ({"x": np.zeros(2, "M8[s]")}, tenon.UnsupportedError, "datetime64"),
        ({"x": np.ma.masked_less(X, 0)}, tenon.InvalidError, "masked"),
    ],
)
def test_a_bad_feed_is_refused_and_the_program_goes_on(negate, feeds, kind, text):
    program = tenon.load(negate)
    with pytest.raises(kind, match=text):
        program.run(feeds)
    assert_array_equal(program.run({"x": X})["y"], -X)


def test_shapes_and_the_plan_are_what_the_program_prints():
    assert tenon.shapes(DIGITS) == json.loads(program_says("shapes", DIGITS, "--json").stdout)
    assert tenon.shapes(DIGITS, dims={"batch": 3})["values"]["drawing"]["shape"] == [3, 1, 16, 16]
    printed = json.loads(program_says("plan", DIGITS, "--json", "--dim", "batch=2").stdout)
    assert tenon.load(DIGITS, dims={"batch": 2}).plan() == printed
    with pytest.raises(tenon.InvalidError, match='"drawing" has no fixed shape'):
        tenon.load(DIGITS).plan()


def test_a_profile_has_every_step_of_every_call(negate):
    profile = tenon.load(negate, backends="reference").profile({"x": X}, calls=3)
    assert [(row["op"], row["backend"], row["steps"]) for row in profile["operators"]] == [("Neg", "reference", 1)]
    assert sorted(event["name"] for event in profile["trace"]["traceEvents"]) == ["Neg"] * 3 + ["call"] * 3


def test_arguments_override_the_environment_which_overrides_the_config(negate, tmp_path, monkeypatch):
    (tmp_path / "tenon.toml").write_text('backends = ["reference"]')
    for config in (tmp_path / "tenon.toml", {"backends": ["reference"]}):
        assert backends_of(tenon.load(negate, config=config)) == {"reference"}
    assert backends_of(tenon.load(negate, config={"placement": {"nodes": {"fl*": "reference"}}})) == {"reference"}
    monkeypatch.setenv("TENON_BACKENDS", "cpu-onednn")
    assert backends_of(tenon.load(negate, config=tmp_path / "tenon.toml")) == {"cpu-onednn"}
    assert backends_of(tenon.load(negate, backends=["reference"])) == {"reference"}


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"config": {"treads": 2}}, tenon.InvalidError, '^treads: unknown key; did you mean "threads"'),
        ({"config": "missing.toml"}, tenon.Error, "^missing.toml: "),
        ({"config": b"threads = 1"}, TypeError, "a path must be a string or a Path, got bytes"),
        ({"threads": -1}, tenon.InvalidError, "^threads: expected a whole number"),
        ({"threads": 2**70}, tenon.InvalidError, "from 0 to 4096"),
        ({"backends": ["refrence"]}, tenon.Error, "reference"),
        ({"dims": {"N": object()}}, TypeError, "dims.N"),
        ({"backend": "reference"}, TypeError, "unknown setting 'backend'"),
    ],
)
def test_a_bad_setting_is_named(negate, options, kind, text):
    with pytest.raises(kind, match=text):
        tenon.load(negate, **options)


def test_the_stub_lists_what_the_extension_has():
    def declared(scope):
        nodes = [node for node in scope.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        return {node.name: node for node in nodes if not node.name.startswith("_")}

    def present(owner):
        members = {name: member for name, member in vars(owner).items() if not name.startswith("_")}
        return {name for name, member in members.items() if callable(member) or isinstance(member, property)}

    stub = declared(ast.parse((tenon.prefix() / "_native.pyi").read_text()))
    assert set(stub) == present(tenon._native)
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert set(declared(node)) == present(getattr(tenon._native, name)), name


def test_a_context_starts_its_random_numbers_again(model):
    context = tenon.load(model("() => (float[8] y) { y = RandomUniform<shape = [8]>() }"), seed=3).context()
    first, second = context.run()["y"], context.run()["y"]
    context.reset()
    assert context.run()["y"].tolist() == first.tolist() != second.tolist()


def test_threads_share_a_program(negate):
    program = tenon.load(negate)
    feeds = [np.arange(size, dtype=np.float32) for size in range(200)]
    with ThreadPoolExecutor(8) as pool:
        for feed, outputs in zip(feeds, pool.map(lambda x: program.run({"x": x}), feeds), strict=True):
            assert_array_equal(outputs["y"], -feed)


@pytest.mark.parametrize("target", ["acme", "acme:library"])
def test_a_package_announces_its_plugin(model, python, tmp_path, target):
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme/libtenon_swiglu_c.so").symlink_to(ROOT / "build/staged/samples/libtenon_swiglu_c.so")
    (tmp_path / "acme/__init__.py").write_text("def library(): return __path__[0] + '/libtenon_swiglu_c.so'")
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(f"[tenon.plugins]\nswiglu_c = {target}\nlost = nowhere")
    model("(float[1, 2] x) => (float[1, 1] y) { y = example.swiglu.SwiGLU(x) }", imports='"example.swiglu": 1')
    printed = python("""
        import sys, warnings, tenon, tenon.__main__
        with warnings.catch_warnings(record=True) as caught:
            tenon.configure(plugins=["swiglu_c"])
        assert 'the plugin "lost"' in str(caught[0].message)
        assert tenon.load("m.onnx").run({"x": [[100, 2]]})["y"].item() == 200
        assert tenon.ops.SwiGLU([[100, 3]]).item() == tenon.ops.example.swiglu.SwiGLU([[100, 3]]).item() == 300
        sys.argv[1:] = ["shapes", "m.onnx", "--plugin", "swiglu_c"]
        tenon.__main__.main()
    """)
    assert "SwiGLU" in printed


def test_none_and_defaults_may_follow_other_feeds(model):
    text = "(float a, optional(float) b, float c) => (bool y, float z) { y = OptionalHasElement(b) z = Add(a, c) }"
    program = tenon.load(model(text, c=np.array(2, np.float32)))
    assert program.run({"a": 3, "b": None, "c": None}) == {"y": False, "z": 5}
    assert "Add" in {step["op"] for step in program.plan()["steps"]}
    assert program.profile(calls=1)["operators"]


def test_run_refuses_to_drop_a_gradient(negate):
    program, x = tenon.load(negate), tenon.tensor(X, requires_grad=True)
    with tenon.record():
        with pytest.raises(tenon.InvalidError, match="no gradient flows"):
            program.run({"x": x})
        assert_array_equal(program.run({"x": x.detach()})["y"], -X)
    assert_array_equal(program.run({"x": x})["y"], -X)
