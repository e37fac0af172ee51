"""tenon.ort. A test that takes `ort` also runs on the real ONNX Runtime, which is where its expectations come from."""

import importlib
import json
import os
import queue
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import tenon.ort

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
X = np.float32([[1, -2]])
ENDLESS = """(float[1] x) => (float[1] y) {
    go = Constant<value = bool {1}>()
    y = Loop("", go, x) <body = turn (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
        d = Identity(c)  w = Neg(v)
    }>
}"""


@pytest.fixture(params=["onnxruntime", "tenon.ort"])
def ort(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def faults(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


@pytest.fixture
def two_outputs(model):
    text = "(float[N, 2] x, float[2] w) => (float[N, 2] y, float[N, 2] z) { [add] y = Add(x, w) [flip] z = Neg(x) }"
    return model(text, w=np.float32([10, 20]))


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]


def listed(arrays):
    return [array.tolist() for array in arrays]


def test_inputs_and_outputs_are_described(ort, model):
    path = model(
        """(float[N, 2] x, float[2] w, seq(int64[M]) s, optional(double[2]) p, string[?] t, bool b, float[] u)
        => (float[?, ?] y, float[] z, float[A, B] q, seq(int64) r, seq(map(int64, float)) m) {
            y = Add(x, w)  z = Neg(x)  q = Abs(x)  r = Identity(s)
            m = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(x)
        }""",
        imports='"": 21, "ai.onnx.ml": 3',
        w=np.float32([1, 2]),
    )
    session = ort.InferenceSession(path)
    assert described(session.get_inputs()) == [
        ("x", "tensor(float)", ["N", 2]),
        ("s", "seq(tensor(int64))", []),
        ("p", "optional(tensor(double))", [2]),
        ("t", "tensor(string)", [None]),
        ("b", "tensor(bool)", []),
        ("u", "tensor(float)", []),
    ]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [2])]
    assert described(session.get_outputs()) == [
        ("y", "tensor(float)", ["N", 2]),
        ("z", "tensor(float)", ["N", 2]),
        ("q", "tensor(float)", ["A", 2]),
        ("r", "seq(tensor(int64))", []),
        ("m", "seq(map(int64,tensor(float)))", []),
    ]
    feeds = {"x": X, "s": [np.int64([5])], "t": np.array(["a"]), "b": np.array(True), "u": X}
    sequence, maps = session.run(["r", "m"], feeds)
    assert listed(sequence) == [[5]] and maps == [{3: 1, 4: -2}]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "double", "uint8", "int32", "float8e4m3fn", "float8e5m2fnuz"])
def test_type_strings(ort, model, name):
    session = ort.InferenceSession(model(f"({name}[2] x) => ({name}[2] y) {{ y = Identity(x) }}"))
    value = ort.OrtValue.ortvalue_from_shape_and_type([2], getattr(onnx.TensorProto, name.upper()))
    assert session.get_inputs()[0].type == value.data_type() == f"tensor({name})"


def test_labels_are_the_files_own(ort, model):
    proto = onnx.load(model("(float[A, B, C] x) => (float[A, B, C] y) { y = Neg(x) }"))
    for value in (*proto.graph.input, *proto.graph.output):
        first, second, third = value.type.tensor_type.shape.dim
        first.dim_param, second.dim_param, third.dim_value = "past + 1", "?", -1
    session = ort.InferenceSession(proto.SerializeToString())
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == ["past + 1", "?", None]


def test_metadata(ort, negate):
    proto = onnx.load(negate)
    proto.producer_name, proto.domain, proto.model_version, proto.doc_string = "maker", "org.example", 7, "A model"
    proto.graph.doc_string = "A graph"
    onnx.helper.set_model_props(proto, {"labels": "a\nb"})
    found = ort.InferenceSession(proto.SerializeToString()).get_modelmeta()
    assert (found.producer_name, found.domain, found.version, found.graph_name) == ("maker", "org.example", 7, "main")
    assert (found.description, found.graph_description) == ("A model", "A graph")
    assert found.custom_metadata_map == {"labels": "a\nb"}


@pytest.mark.parametrize(
    ("names", "feeds", "expected"),
    [
        (None, {"x": X}, [[[11, 18]], [[-1, 2]]]),
        ([], {"x": X}, [[[11, 18]], [[-1, 2]]]),
        (("z", "y", "z"), {"x": X}, [[[-1, 2]], [[11, 18]], [[-1, 2]]]),
        (["y"], {"x": [[1, 2]]}, [[[11, 22]]]),
        (["y"], {"x": X, "w": np.float32([0, 1])}, [[[1, -1]]]),
        (["y"], {"x": X, "w": None, "unknown": None}, [[[11, 18]]]),
        (["z"], {"x": np.float32([[1, 2], [3, 4]]).T}, [[[-1, -3], [-2, -4]]]),
    ],
)
def test_runs(ort, two_outputs, names, feeds, expected):
    assert listed(ort.InferenceSession(two_outputs).run(names, feeds)) == expected


@pytest.mark.parametrize("rate", [np.array(3), np.array([3]), [3]])
def test_a_scalar_may_come_as_a_list_of_one(ort, model, rate):
    path = model("(float[2] x, int64 rate) => (float[2] y) { r = Cast<to = 1>(rate) y = Mul(x, r) }")
    assert listed(ort.InferenceSession(path).run(None, {"x": X[0], "rate": rate})) == [[3, -6]]


@pytest.mark.parametrize(
    ("names", "feeds"),
    [
        (None, {"x": X.astype("float64")}),
        (None, {"x": X[0]}),
        (None, {"x": np.float32([[1, 2, 3]])}),
        (None, {"x": X, "unknown": X}),
        (["unknown"], {"x": X}),
    ],
)
def test_a_wrong_call_is_an_invalid_argument(ort, faults, two_outputs, names, feeds):
    with pytest.raises(Exception, match=r"^\[ONNXRuntimeError\] : 2 : INVALID_ARGUMENT") as caught:
        ort.InferenceSession(two_outputs).run(names, feeds)
    assert caught.type is faults.InvalidArgument


def test_other_faults_of_a_run(ort, faults, model, two_outputs):
    with pytest.raises(ValueError, match=r"Required inputs \(\['x'\]\) are missing"):
        ort.InferenceSession(two_outputs).run(None, {})
    with pytest.raises(TypeError):
        ort.InferenceSession(two_outputs).run("y", {"x": X})
    for op, fault in [("Reshape", faults.Fail), ("Gather", faults.InvalidArgument)]:
        session = ort.InferenceSession(model(f"(float[A] x, int64[1] i) => (float[B] y) {{ y = {op}(x, i) }}"))
        with pytest.raises(fault):
            session.run(None, {"x": X[0], "i": np.int64([5])})


def test_faults_of_a_load(ort, faults, model, tmp_path):
    for source, fault in [
        (tmp_path / "absent.onnx", faults.NoSuchFile),
        (b"no model at all", faults.InvalidProtobuf),
        (b"", faults.InvalidArgument),
        (7, TypeError),
        (model("(int32[2] x) => (int32[2] y) { y = Sin(x) }", "a.onnx"), faults.InvalidGraph),
        (model("(float[2] x) => (float[2] y) { y = Unheard(x) }", "b.onnx"), faults.InvalidGraph),
        (model("(float[2] x) => (float[2] y) { y = own.Op(x) }", "c.onnx", '"": 21, "own": 1'), faults.Fail),
        (model("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", "d.onnx"), faults.Fail),
    ]:
        with pytest.raises(fault):
            ort.InferenceSession(source)


def test_providers(ort, negate):
    assert ort.get_device() == "CPU" and ort.get_available_providers()[-1] == "CPUExecutionProvider"
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not in available"):
        session = ort.InferenceSession(negate, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    session.set_providers(["CPUExecutionProvider"], [{}])
    assert session.get_providers() == ort.InferenceSession(negate).get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    with pytest.raises(ValueError):
        ort.InferenceSession(negate, providers=["CPUExecutionProvider"], provider_options=[], enable_fallback=False)


def test_options_and_enums_have_onnxruntimes_names_and_defaults():
    real = pytest.importorskip("onnxruntime")
    for name in ("SessionOptions", "RunOptions"):
        theirs, ours = getattr(real, name)(), getattr(tenon.ort, name)()
        for key in (key for key in dir(theirs) if not key.startswith("_") and "ep_context" not in key):
            expected = getattr(theirs, key)
            assert callable(getattr(ours, key)) or getattr(ours, key) == getattr(expected, "value", expected), key
        with pytest.raises(AttributeError):
            ours.misspelt = 1
    for name in (name for name in tenon.ort.__all__ if name not in ("install", "provider_library")):
        members = [getattr(getattr(side, name), "__members__", {}) for side in (real, tenon.ort)]
        theirs, ours = ({key: int(member) for key, member in side.items()} for side in members)
        assert ours == theirs, name


def test_a_dimension_is_pinned_by_name(ort, faults, negate):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 2)
    options.add_free_dimension_override_by_name("absent", 5)
    session = ort.InferenceSession(negate, options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2]
    with pytest.raises(faults.InvalidArgument):
        session.run(None, {"x": np.float32([1, 2, 3])})


@pytest.mark.parametrize("way", ["initializer", "external initializer", "file in memory", "folder"])
def test_weights_come_from_the_options(ort, model, tmp_path, way):
    proto = onnx.load(model("(float[64] x) => (float[64] y) { y = Add(x, w) }", w=np.zeros(64, "f")))
    weight = np.arange(64, dtype="f")
    value = ort.OrtValue.ortvalue_from_numpy(weight)
    if way != "initializer":
        onnx.save(proto, tmp_path / "split.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    options = ort.SessionOptions()
    contents = weight.tobytes()
    if way == "initializer":
        options.add_initializer("w", value)
        options.add_initializer("of another model", value)
    elif way == "external initializer":
        options.add_external_initializers(["w"], [value])
    elif way == "file in memory":
        options.add_external_initializers_from_files_in_memory(["w.bin"], [contents], [len(contents)])
    else:
        (tmp_path / "w.bin").write_bytes(contents)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    (y,) = ort.InferenceSession(proto.SerializeToString(), options).run(None, {"x": np.ones(64, "f")})
    assert y.tolist() == (weight + 1).tolist()


def test_a_profile_and_an_optimized_model_are_written(ort, negate, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath = str(tmp_path / "kept.onnx")
    session = ort.InferenceSession(negate, options)
    session.run(None, {"x": X[0]})
    events = {event["name"]: event for event in json.loads(Path(session.end_profiling()).read_text())}
    assert events["flip_kernel_time"]["args"]["op_name"] == "Neg" and events["model_run"]["dur"] > 0
    kept = ort.InferenceSession(tmp_path / "kept.onnx")
    assert listed(kept.run(None, {"x": X[0]})) == [[-1, 2]] and kept.end_profiling() == ""


def test_terminate_stops_a_run_from_another_thread(ort, faults, model, negate):
    session, options = ort.InferenceSession(model(ENDLESS, "endless.onnx")), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(faults.Fail):
        session.run(None, {"x": np.float32([1])}, options)
    with pytest.raises(faults.Fail, match="terminate flag"):
        ort.InferenceSession(negate).run(None, {"x": X[0]}, options)
    options.terminate = False
    assert listed(ort.InferenceSession(negate).run(None, {"x": X[0]}, options)) == [[-1, 2]]


def test_run_async(ort, negate):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(negate, options)
    session.run_async(None, {"x": X[0]}, lambda *answer: answers.put(answer), "mine")
    outputs, user_data, error = answers.get(timeout=60)
    assert (listed(outputs), user_data, error) == ([[-1, 2]], "mine", "")
    session.run_async(None, {"x": X}, lambda *answer: answers.put(answer), None)
    assert "rank" in answers.get(timeout=60)[2]


def test_ort_values(ort, two_outputs):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.element_type(), value.device_name(), value.tensor_size_in_bytes()) == (
        [1, 2],
        1,
        "cpu",
        8,
    )
    assert value.data_ptr() == array.ctypes.data and value.is_tensor() and not value.is_tensor_sequence()
    value.update_inplace(np.float32([[5, 6]]))
    assert listed([array, np.from_dlpack(value), ort.OrtValue.from_dlpack(array).numpy()]) == [[[5, 6]]] * 3
    session = ort.InferenceSession(two_outputs)
    (z,) = session.run_with_ort_values(["z"], {"x": value})
    assert z.data_type() == "tensor(float)" and listed([z.numpy(), *session.run(["z"], {"x": z})]) == [
        [[-5, -6]],
        [[5, 6]],
    ]
    for slip in (lambda: value.update_inplace(np.float32([1, 2, 3])), lambda: value.ortvalue_from_numpy(array, "cuda")):
        with pytest.raises(RuntimeError):
            slip()


def test_a_value_takes_the_bits_of_an_array(ort, model):
    bits = np.array([1.5, -2], ml_dtypes.bfloat16).view("uint16")
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    session = ort.InferenceSession(model("(bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"))
    assert listed(session.run(None, {"x": value})) == [[1.5, -2]]


def test_io_binding(ort, two_outputs):
    session = ort.InferenceSession(two_outputs)
    binding, x, y = session.io_binding(), X.copy(), np.zeros((1, 2), "f")
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    assert [value.has_value() for value in binding.get_outputs()] == [False, True]
    for first in (1, 7):
        x[0, 0] = first
        session.run_with_iobinding(binding)
        assert listed(binding.copy_outputs_to_cpu()) == [[[-first, 2]], [[first + 10, 18]]]
        assert y.tolist() == [[first + 10, 18]]
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("unknown", x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(np.zeros(3, "f")))
    with pytest.raises(RuntimeError, match="Error in execution"):
        session.run_with_iobinding(binding)


def test_one_buffer_is_bound_as_input_and_output(ort, negate):
    session, state = ort.InferenceSession(negate), ort.OrtValue.ortvalue_from_numpy(np.float32([1, -2]))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [-1, 2]


def test_what_cannot_be_honoured_is_an_error(negate, tmp_path):
    ort, options = tenon.ort, tenon.ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "kept.ort")
    for request in (
        lambda: options.register_custom_ops_library("libops.so"),
        lambda: options.add_session_config_entry("ep.context_enable", "1"),
        lambda: ort.RunOptions().add_active_adapter(object()),
        lambda: ort.register_execution_provider_library("other", "libother.so"),
        lambda: ort.InferenceSession(negate, options),
    ):
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.NotImplemented):
            request()


def test_denormals_are_flushed_on_request(negate, model):
    options = tenon.ort.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    path, feeds = model("(float[1] x) => (float[1] y) { y = Mul(x, x) }"), {"x": np.float32([1e-20])}
    assert [tenon.ort.InferenceSession(path, given).run(None, feeds)[0][0] > 0 for given in (None, options)] == [
        True,
        False,
    ]


def backends_of(session):
    with tenon.monitor() as events:
        session.run(None, {"x": X[0]})
    return [event.backend for event in events]


def test_backends_come_from_the_config_then_the_environment_then_the_provider(model, tmp_path, monkeypatch):
    path = model("(float[N] x) => (float[N] y) { y = Relu(x) }")
    options = tenon.ort.SessionOptions()
    options.intra_op_num_threads = 1
    (tmp_path / "tenon.toml").write_text('Threads = 2\nbackends = "reference"')
    assert backends_of(tenon.ort.InferenceSession(path, options, ["CPUExecutionProvider"])) == ["cpu-onednn"]
    monkeypatch.setenv("TENON_CONFIG", str(tmp_path / "tenon.toml"))
    assert backends_of(tenon.ort.InferenceSession(path, options, ["CPUExecutionProvider"])) == ["reference"]
    monkeypatch.setenv("TENON_BACKENDS", "foo,reference")
    session = tenon.ort.InferenceSession(path, options)
    assert "foo" in backends_of(session)
    session.set_providers([("TenonExecutionProvider", {"backends": "cpu-onednn", "threads": 1})])
    assert backends_of(session) == ["cpu-onednn"]
    with pytest.raises(Exception, match='unknown provider option "backend"'):
        session.set_providers([("TenonExecutionProvider", {"backend": "foo"})])
    with pytest.raises(tenon.ort.capi.onnxruntime_pybind11_state.Fail, match='"absent" cannot start'):
        session.set_providers([("TenonExecutionProvider", {"backends": "absent"})])


def test_sessions_with_equal_settings_share_a_runtime(negate):
    first, second = (tenon.ort.InferenceSession(negate) for _ in range(2))
    assert first.program.runtime is second.program.runtime
