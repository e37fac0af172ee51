"""Tenon as an execution provider of the real ONNX Runtime, whose CPU provider gives the expected values."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon.ort

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
ort = pytest.importorskip("onnxruntime")
faults = ort.capi.onnxruntime_pybind11_state

TENON = "TenonExecutionProvider"
ROOT = Path(__file__).resolve().parents[2]
IMPORTS = '"": 21, "ai.onnx.ml": 3, "com.microsoft": 1'
RANDOM = np.random.default_rng(5)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype("f")


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library("tenon", tenon.ort.provider_library())
    yield
    ort.unregister_execution_provider_library("tenon")


def open_session(path, level=ort.GraphOptimizationLevel.ORT_ENABLE_ALL, **provider_options):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_provider_for_devices([one for one in ort.get_ep_devices() if one.ep_name == TENON], provider_options)
    return ort.InferenceSession(path, options, enable_fallback=False)


def division(session):
    """The operators of each of Tenon's groups, and those that are left, all sorted."""
    groups, left = [], []
    for part in session.get_provider_graph_assignment_info():
        ops = sorted(node.op_type for node in part.get_nodes())
        if part.ep_name == TENON:
            groups.append(" ".join(ops))
        else:
            left += ops
    return sorted(groups), sorted(left)


def assert_same(got, expected):
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_equal(got, expected)


def check(path, *feeds, **provider_options):
    session, plain = open_session(path, **provider_options), ort.InferenceSession(path)
    for feed in feeds:
        assert_same(session.run(None, feed), plain.run(None, feed))
    return division(session)


def test_the_library_exports_its_entry_points_and_links_nothing_of_onnxruntime():
    def lines(*command):
        return subprocess.check_output([*command, tenon.ort.provider_library()], text=True).split()

    exported = lines(os.environ.get("NM", "nm"), "--dynamic", "--just-symbols", "--defined-only")
    assert exported == ["CreateEpFactories", "ReleaseEpFactory"]
    imported = lines(os.environ.get("NM", "nm"), "--dynamic", "--just-symbols", "--undefined-only")
    assert [name for name in imported + lines("patchelf", "--print-needed") if "Ort" in name or "onnx" in name] == []


def test_a_whole_model_is_one_group_whose_sizes_stay_open(model):
    text = """(float[N, 3, H, W] x) => (float[N, 8] y, int64[4] size) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = LeakyRelu<alpha = 0.3>(c)  size = Shape(r)
        y = ReduceMean<keepdims = 0>(r, axes)
    }"""
    path = model(text, w=normal(8, 3, 5, 5), axes=np.int64([2, 3]))
    feeds = [{"x": normal(*shape)} for shape in [(1, 3, 9, 9), (4, 3, 5, 12), (1, 3, 9, 9)]]
    assert check(path, *feeds) == (["Conv LeakyRelu ReduceMean Shape"], [])
    session = ort.InferenceSession(path, providers=[(TENON, {"backends": "reference"})])
    assert session.get_providers()[0] == TENON
    assert_same(session.run(None, feeds[0]), ort.InferenceSession(path).run(None, feeds[0]))


@pytest.mark.parametrize(
    ("text", "feeds"),
    [
        (
            "(float[N] x) => (int64[1, K] y) { y = NonZero(x) }",
            [np.float32([0, 3, 4]), np.float32([0]), np.float32([])],
        ),
        ("(float[] x) => (float[] y, float[] z) { y = Neg(x) z = Abs(y) }", [normal(2, 3), normal(), normal(0, 2)]),
        ("(float[N, N] x) => (float[N, N] y) { y = Neg(x) }", [normal(2, 2), normal(2, 3)]),
        ("(bool[N] x) => (float16[N] y) { n = Not(x) y = Cast<to = 10>(n) }", [np.array([True, False])]),
        ("(int64[1] x) => (int32[K] y) { y = ConstantOfShape<value = int32[1] {7}>(x) }", [np.int64([3])]),
        (
            """(string[N] x) => (string[N] y, int64[N] z) {
                end = Constant<value = string[1] {"!"}>()  y = StringConcat(x, end)
                z = ai.onnx.ml.LabelEncoder<keys_strings = ["", "é", "b"], values_int64s = [4, 5, 6]>(x)
            }""",
            [np.array(["é", "", "a\0b", "b"], object), np.array([], object)],
        ),
        (
            "(float[N] x) => (float[M] y) { s = SequenceConstruct(x, x) y = ConcatFromSequence<axis = 0>(s) }",
            [normal(3)],
        ),
        ("(float[N] x) => (float[N] y) { y = com.microsoft.QuickGelu(x) }", [normal(5)]),
    ],
)
def test_kinds_of_values(model, text, feeds):
    groups, left = check(model(text, imports=IMPORTS), *({"x": feed} for feed in feeds))
    assert (len(groups), left) == (1, [])


def test_a_default_may_be_overridden_and_a_scalar_given_as_a_list(model):
    path = model("(float[2] x, float s, float[2] w) => (float[2] y) { t = Mul(x, s) y = Add(t, w) }", w=normal(2))
    feed = {"x": normal(2), "s": normal()}
    assert check(path, feed, feed | {"w": normal(2)}, feed | {"s": normal(1)}) == (["Add Mul"], [])


BRANCHES = """(float[N, 300] x, bool c, int64 n) => (float[N, 300] y, float[T, N, 300] all) {
    a = Mul(x, w)
    b = If(c) <then_branch = yes () => (float[N, 300] p) { p = Add(a, w) },
               else_branch = no () => (float[N, 300] q) { h = Mul(a, w)  q = %s(h) }>
    y, all = Loop(n, "", b) <body = turn (int64 i, bool go, float[N, 300] v) => (bool on, float[] u, float[N, 300] s) {
        on = Identity(go)  u = Sub(v, w)  s = Neg(v)
    }>
}"""


def branch_feeds():
    return [{"x": normal(n, 300), "c": np.array(n == 1), "n": np.array(n + 1)} for n in (1, 2)]


def test_control_flow_is_claimed_whole(model):
    assert check(model(BRANCHES % "Abs", w=normal(300)), *branch_feeds())[0] == ["If Loop Mul"]


def test_a_branch_with_an_unknown_operator_is_shared(model):
    path = model(BRANCHES % "com.microsoft.Trilu", imports=IMPORTS, w=normal(300))
    assert check(path, *branch_feeds())[0] == ["Add", "Loop", "Mul", "Mul"]


def test_an_unknown_operator_is_left_and_weights_stay_with_their_consumers(model):
    text = """(float[N, 4, 4] x) => (float[N, 4, 4] y) {
        w = DequantizeLinear(codes, scale)  a = Exp(x)  b = com.microsoft.Inverse(a)  c = Add(a, b)  y = Mul(c, w)
    }"""
    path = model(text, imports=IMPORTS, codes=np.int8([1, 2, 3, 4]), scale=np.array(0.5, "f"))
    assert check(path, {"x": 3 * np.eye(4, dtype="f")[None]}) == (["Add DequantizeLinear Mul", "Exp"], ["Inverse"])


def test_maps_and_sequences_do_not_cross(model):
    text = """(float[N, 2] x, seq(float[N, 2]) s) => (seq(map(int64, float)) y, seq(float[N, 2]) t) {
        p = Softmax(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(p)  t = SequenceInsert(s, p)
    }"""
    feed = {"x": np.zeros((3, 2), "f"), "s": [normal(3, 2)]}
    assert check(model(text, imports=IMPORTS), feed) == (["Softmax"], ["SequenceInsert", "ZipMap"])


def test_an_element_type_that_is_newer_than_the_headers_does_not_cross(model):
    path = model("(float[2] x) => (float8e8m0[2] y) { a = Abs(x)  y = Cast<to = 24>(a) }", imports='"": 24')
    assert division(open_session(path)) == (["Abs"], ["Cast"])


def test_a_node_that_tenon_refuses_to_infer_is_left(model, tmp_path):
    (tmp_path / "tight.toml").write_text("limits.rank = 3")
    text = """(float[N] x) => (float[N] y) {
        a = Neg(x)  b = Abs(a)  deep = Unsqueeze(b, axes)  c = Squeeze(deep, axes)  d = Exp(c)  y = Neg(d)
    }"""
    path = model(text, axes=np.int64([1, 2, 3]))
    division = (["Abs Neg", "Exp Neg"], ["Squeeze", "Unsqueeze"])
    assert check(path, {"x": normal(5)}, config=str(tmp_path / "tight.toml")) == division


def test_the_configs_dims_hold_for_the_groups_that_have_them(model, tmp_path):
    text = "(float[N, 2] x) => (float[N, 2] y) { a = Abs(x)  b = com.microsoft.Trilu(a)  y = Neg(b) }"
    path, config = model(text, imports=IMPORTS), tmp_path / "dims.toml"
    config.write_text('dims.N = "1..3"')
    assert check(path, {"x": normal(3, 2)}, config=str(config)) == (["Abs", "Neg"], ["Trilu"])
    with pytest.raises(faults.InvalidArgument, match="size 1 to 3"):
        open_session(path, config=str(config)).run(None, {"x": normal(4, 2)})
    config.write_text("dims.M = 3")
    with pytest.raises(Exception, match='no input has a dimension named "M"'):
        open_session(path, config=str(config)).run(None, {"x": normal(3, 2)})


def test_a_stale_annotation_at_a_boundary_does_not_fix_a_size(model):
    text = """(float[N, 2, 2] x) => (float[N, 2, 2] y) <float[1, 2, 2] a> { a = com.microsoft.Trilu(x)  y = Neg(a) }"""
    assert check(model(text, imports=IMPORTS), {"x": normal(3, 2, 2)}) == (["Neg"], ["Trilu"])


def test_a_models_function_is_claimed_once_it_is_inlined(model):
    text = """(float[N] x) => (float[N] y) { a = Neg(x)  y = own.Twice(a) }
        <domain: "own", opset_import: ["": 21]> Twice (v) => (w) { w = Add(v, v) }"""
    assert check(model(text, imports='"": 21, "own": 1'), {"x": normal(3)}) == (["Add Neg"], [])


def test_foo_keeps_its_rewrite_beside_a_node_that_it_lacks(model):
    text = """(float[N, 4, H, W] x) => (float[] y) {
        e = Erf(x)  a = Add(e, shift)  m = Mul(a, gain)  d = Div(m, norm)  r = Clip(d, zero, six)
        f = Conv<pads = [1, 1, 1, 1]>(r, w1)  g = Conv(f, w2)  y = Softmax<axis = 1>(g)
    }"""
    weights = {"shift": normal(1, 4, 1, 1), "gain": normal(1, 4, 1, 1), "norm": 1 + normal(1, 4, 1, 1) ** 2}
    weights |= {
        "zero": np.array(0, "f"),
        "six": np.array(6, "f"),
        "w1": normal(6, 4, 3, 3),
        "w2": normal(5, 6, 3, 3) / 9,
    }
    path, feed = model(text, **weights), {"x": normal(2, 4, 7, 9)}
    assert check(path, feed, backends="foo") == (["Add Clip Conv Conv Div Mul Softmax"], ["Erf"])
    assert check(path, feed, backends="foo, reference")[1] == []


@pytest.fixture
def bcq(model):
    text = """(float[3, N] x) => (float[2, N] y) {
        h = example.bcq.BCQFullyConnected<hidden_size = 3>(x, scales, binary, "", clusters)  y = Neg(h)
    }"""
    weights = {"scales": np.float32([2, 10]), "binary": np.int32([[0b101], [0b011]]), "clusters": np.int32([[1, 2]])}
    return model(text, imports='"": 21, "example.bcq": 1', **weights)


def test_a_private_operator_passes_onnxruntimes_check(bcq):
    (y,) = open_session(bcq, plugins="bcq").run(None, {"x": np.float32([[1], [2], [4]])})
    assert y.tolist() == [[-2 * (1 - 2 + 4)], [-10 * (1 + 2 - 4)]]


def test_a_plugin_that_is_not_named_is_suggested(bcq, capfd):
    with pytest.raises(faults.NotImplemented):
        open_session(bcq)
    assert '"bcq" among the provider\'s plugins' in capfd.readouterr().err


def test_an_authors_operator_hands_its_inputs_type_to_later_nodes(model, monkeypatch, tmp_path):
    source = (ROOT / "samples/custom_op_c/swiglu.c").read_text()
    (tmp_path / "own.c").write_text(source.replace("x: float32 -> y: float32", "x: T -> y: T where T: int32|float32"))
    build = ["-shared", "-fPIC", f"-I{ROOT}/backend_api/include", "own.c", "-lm", "-o", "libtenon_own.so"]
    subprocess.run([*os.environ.get("CC", "cc").split(), *build], cwd=tmp_path, check=True)
    monkeypatch.setenv("TENON_PLUGINS", str(tmp_path / "libtenon_own.so"))
    text = "(float[N, 2] x) => (float[N, 1] y) { h = example.swiglu.SwiGLU(x)  y = com.microsoft.Trilu(h) }"
    session = open_session(model(text, imports=IMPORTS + ', "example.swiglu": 1'))
    assert_same(session.run(None, {"x": np.float32([[1, 3]])}), [np.float32([[3 / (1 + np.exp(-1))]])])
    assert division(session) == (["SwiGLU"], ["Trilu"])


def test_bound_outputs_may_overlap_inputs(model):
    session = open_session(
        model("(float[N] x) => (float[N] y, float[N] z) { y = Gather(x, back)  z = Neg(x) }", back=np.int64([2, 1, 0]))
    )
    state, other = (ort.OrtValue.ortvalue_from_numpy(np.float32(values)) for values in ([1, 2, 3], [0, 0, 0]))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    binding.bind_ortvalue_output("z", other)
    session.run_with_iobinding(binding)
    assert (state.numpy().tolist(), other.numpy().tolist()) == ([3, 2, 1], [-1, -2, -3])


def worker_count():
    return sum(name.read_text() == "tenon-worker\n" for name in Path("/proc/self/task").glob("*/comm"))


@pytest.mark.parametrize(("last", "own_workers"), [("Neg", 1), ("com.microsoft.Trilu", 0)])
def test_threads_run_at_once_and_one_pool_does_the_work(model, last, own_workers):
    weight = normal(256, 256) / 16
    path = model(
        f"(float[N, 256] x) => (float[N, 256] y) {{ h = MatMul(x, w)  y = {last}(h) }}", imports=IMPORTS, w=weight
    )
    session, plain, before = open_session(path, threads="2"), ort.InferenceSession(path), worker_count()
    feeds = [{"x": normal(200 + size, 256)} for size in range(24)]
    session.run(None, feeds[0])
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda feed: session.run(None, feed), feeds)), [plain.run(None, f) for f in feeds])
    assert worker_count() - before == own_workers


def test_a_fault_of_a_run_names_the_node_and_leaves_the_session_usable(model):
    session = open_session(model("(float[N] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }"))
    with pytest.raises(faults.InvalidArgument, match='node "pick"'):
        session.run(None, {"x": normal(2), "i": np.int64([5])})
    assert session.run(None, {"x": np.float32([4, 5]), "i": np.int64([1])})[0] == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "foo"}, 'unknown provider option "backend"'),
        ({"backends": "absent"}, '"absent" cannot start'),
        ({"threads": "many"}, "threads"),
        ({"config": "absent.toml"}, "absent.toml"),
    ],
)
def test_a_wrong_option_is_an_error_and_no_fallback(negate, options, words):
    session_options = ort.SessionOptions()
    session_options.add_provider_for_devices([one for one in ort.get_ep_devices() if one.ep_name == TENON], options)
    with pytest.raises(Exception, match=words):
        ort.InferenceSession(negate, session_options)


def test_external_data(model, tmp_path):
    proto = onnx.load(model("(float[N, 40] x) => (float[N, 40] y) { y = MatMul(x, w) }", w=normal(40, 40)))
    onnx.save(proto, tmp_path / "split.onnx", save_as_external_data=True, location="w.bin")
    assert check(tmp_path / "split.onnx", {"x": normal(3, 40)}) == (["MatMul"], [])
