"""Eager tensors and operators, against NumPy, and the memory that they share with it."""

import copy
import ctypes
import operator
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon
from tenon import ops

A = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
B = np.float32([2, -1, 4, 3])
WIDE_TYPES = ["float16", "float32", "float64", "bool", "complex64", "complex128"]
WIDE_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
PACKED = {
    "int4": [-8, 7, -1],
    "uint4": [15, 0, 9],
    "int2": [-2, 1, -1, 0, 1],
    "uint2": [3, 0, 2],
    "float4_e2m1fn": [-6, 1],
}


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"])
@pytest.mark.parametrize("other", [B, 2, 2.5, np.float64(2), [2, 1, 4, 3]], ids=repr)
def test_an_operator_takes_tensors_arrays_and_numbers_on_either_side(name, other):
    function, x, same = getattr(operator, name), tenon.tensor(A), np.asarray(other, np.float32)
    for given in (other, tenon.tensor(same)):
        for result, expected in ((function(x, given), function(A, same)), (function(given, x), function(same, A))):
            assert isinstance(result, tenon.Tensor)
            assert_allclose(result.numpy(), expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        *["-x", "abs(-x)", "x @ x[0].T", "x.T", "x.transpose(0, -1, 1)", "x.reshape(-1, 6)", "x.reshape((24,))"],
        *["x.sum()", "x.sum(())", "x.mean((0, 2), keepdims=True)", "x.max(-1)", "x.min(0)", "x.astype('int8')"],
        *["(x > 3) & ~(x > 9) | (x == 1)", "x.astype('int32') ^ 5", "x[1]", "x[-1, 2, 0]", "x[:, 1]", "x[...]"],
        *["x[..., 1, -2]", "x[::-1, 1:, ::2]", "x[None, 0, ..., None, 1:3]", "x[0, None, :, None]", "x[5:]", "x[()]"],
        *[
            "x[1, ..., 2]",
            "x[:, :, -9::-1]",
            "x[..., -2::-2]",
            "x[-1:0:-1]",
            "x[[1, 0, 1]]",
            "x[[]]",
            "x[x > 20]",
            "x[x[:, :, 0] > 6]",
        ],
    ],
)
def test_an_expression_gives_what_numpy_gives(expression):
    assert_array_equal(eval(expression, {"x": tenon.tensor(A)}).numpy(), eval(expression, {"x": A}), strict=True)


def test_writes_reach_the_tensor_and_not_what_it_was_copied_from():
    source = B.copy()
    x = same = tenon.tensor(source)
    other = copy.copy(x)
    x += 1
    x *= x
    x -= B
    x /= 2
    assert x is same
    assert_array_equal(x.numpy(), ((B + 1) ** 2 - B) / 2)
    assert source.tolist() == other.tolist() == B.tolist()
    assert x.assign([1, 2, 3, 4]).tolist() == [1, 2, 3, 4]


def test_a_tensor_behaves_as_python_expects():
    x = tenon.tensor([[1.5, 2], [3, 4]])
    assert (x.dtype, x.shape, x.ndim, x.size, x.device, len(x)) == (np.float32, (2, 2), 2, 4, "cpu", 2)
    assert [row.tolist() for row in x] == [[1.5, 2], [3, 4]]
    assert (float(x[0, 0]), int(x[1, 1]), bool(x[0, 0] > 2)) == (1.5, 4, False)
    assert repr(x[0]) == "tensor([1.5, 2. ], dtype=float32)"
    assert x in {x} and x != None  # noqa: E711
    assert (f"{x.sum():.2f}", "abc"[tenon.tensor(1)]) == ("10.50", "b")
    assert x.wait().is_ready()
    assert (tenon.tensor([2**60]) + (2**60 + 1)).item() == 2**61 + 1
    assert tenon.full(2, 2**60 + 1, "int64").tolist() == [2**60 + 1] * 2
    assert (tenon.zeros((1, 2)).tolist(), tenon.ones(1, bool).tolist()) == ([[0, 0]], [True])
    assert tenon.tensor(A, "float64").dtype == tenon.tensor([np.float64(1)]).dtype == np.float64


def test_operators_take_attributes_and_inputs_by_name_and_plain_numbers():
    image, weight = A.reshape(1, 1, 6, 4), np.full((2, 1, 1, 1), 0.5, np.float32)
    assert_array_equal(ops.Conv(image, weight, strides=[2, 2]).numpy(), image[..., ::2, ::2].repeat(2, 1) / 2)
    x = tenon.tensor(A)
    assert_array_equal(ops.ReduceSum(x, axes=[1], keepdims=False).numpy(), A.sum(1))
    assert_array_equal(ops.ReduceSum(x, axes=[1], version=11).numpy(), A.sum(1, keepdims=True))
    assert_array_equal(ops.Clip(x, max=6).numpy(), A.clip(None, 6))
    assert_array_equal(ops.Where(x > 3, x, 0).numpy(), np.where(A > 3, A, 0), strict=True)
    assert_array_equal(ops.Range(0, 1, 0.25).numpy(), np.float32([0, 0.25, 0.5, 0.75]), strict=True)
    assert_array_equal(ops.Concat(B, [7], axis=0).numpy(), np.float32([*B, 7]), strict=True)
    assert ops.Cast(x, to=np.int16).dtype == np.int16
    assert ops.ConstantOfShape([2], value=np.int8([3])).tolist() == [3, 3]
    assert ops.LeakyRelu(B, alpha=0.1).tolist()[1] == np.float32(-0.1)
    assert [part.tolist() for part in ops.TopK(B, [2])] == [[4, 3], [2, 3]]
    assert [part.tolist() for part in ops.Split(B, [1, 3], outputs=2)] == [[2], [-1, 4, 3]]
    assert [part.tolist() for part in ops.SequenceInsert([B[:1]], B[1:2]).value()] == [[2], [-1]]
    assert ops.StringConcat(["a", "b"], "c").tolist() == ["ac", "bc"]
    assert "Conv" in dir(ops) and "strides" in ops.Conv.describe()


def test_every_operator_of_the_runtime_has_a_function():
    runtime = tenon.Runtime(plugins=["bcq", "ort-contrib"])
    names = runtime.operators()
    assert {"Conv", "example.bcq.BCQGather", "com.microsoft.FusedConv"} <= set(names)
    for name in names:
        assert operator.attrgetter(name)(ops).describe(runtime=runtime).startswith(f"{name}: ")


def test_an_operator_writes_or_adds_to_given_tensors():
    memory = np.ones(4, np.float32)
    target = tenon.from_numpy(memory)
    assert ops.Relu(B, out=target) is target
    ops.Neg(B, out=target, accumulate=True)
    ops.Add(target, 1, out=target)
    assert memory.tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize(
    ("expression", "kind", "text"),
    [
        ("x + x[:3]", tenon.InvalidError, "sizes 4 and 3 do not broadcast"),
        ("ops.Add(x, np.zeros(4))", tenon.InvalidError, "float64"),
        ("ops.Add(x.astype('int8'), 0.5)", tenon.InvalidError, "int8 cannot hold the number 0.5"),
        ("x.astype('int8') + 300", tenon.InvalidError, "int8 cannot hold the number 300"),
        ("x + 'a'", TypeError, "unsupported operand"),
        ("x[4]", IndexError, "index 4 is out of range for axis 0 of size 4"),
        ("x[..., -5]", IndexError, "index -5"),
        ("x.__dlpack__(stream=1)", ValueError, "stream must be None"),
        ("x[np.array([True])]", IndexError, "mask"),
        ("x[1:, ..., 0]", IndexError, "2 indices for a tensor of rank 1"),
        ("ops.Split(x, outputs=2**40)", tenon.InvalidError, "must be from 1 to"),
        ("bool(x)", tenon.InvalidError, "no one truth value"),
        ("x.to('fo')", tenon.Error, "fo"),
        ("ops.Rellu(x)", tenon.UnsupportedError, 'did you mean "Relu"'),
        ("ops.Relu(x, x)", tenon.InvalidError, "input"),
        ("ops.Relu(x, alpah=1)", tenon.Error, "alpah"),
        ("ops.Elu(x, alpha={})", TypeError, 'attribute "alpha"'),
        ("ops.Clip(x, 0, min=1)", tenon.InvalidError, "given twice"),
        ("ops.Reshape(x, [1.5])", tenon.InvalidError, "int64 cannot hold the number 1.5"),
        ("ops.Relu(x, out=np.zeros(4))", TypeError, "takes tensors"),
        ("tenon.zeros(-1)", tenon.InvalidError, "-1"),
        ("tenon.Tensor()", TypeError, "cannot create"),
        ("tenon.from_dlpack(3)", tenon.InvalidError, "capsule"),
        ("x + tenon.tensor(x, runtime=tenon.Runtime())", tenon.InvalidError, "runtime"),
    ],
)
def test_a_wrong_call_says_why(expression, kind, text):
    with pytest.raises(kind, match=text):
        eval(expression, {"x": tenon.tensor(B), "np": np, "ops": ops, "tenon": tenon})


def test_a_kernels_fault_is_raised_by_the_read():
    picked = ops.Gather(tenon.tensor(B), tenon.full(1 << 16, 9, "int64")) + 1
    with pytest.raises(tenon.Error, match="Gather"):
        picked.numpy()


@pytest.mark.parametrize("name", WIDE_TYPES + SMALL_FLOATS)
def test_numpy_and_dlpack_share_memory_both_ways(name):
    array = np.array([[1, 2], [4, 8]]).astype(getattr(ml_dtypes, name, name))
    x = tenon.from_numpy(array)
    views = [x.numpy(), np.asarray(x), tenon.from_dlpack(x).numpy(), tenon.tensor(array, copy=False).numpy()]
    if name in WIDE_TYPES:
        views += [np.from_dlpack(x), tenon.from_dlpack(array).numpy(), tenon.from_dlpack(array.__dlpack__()).numpy()]
    for view in views:
        assert (view.ctypes.data, view.dtype, view.shape) == (array.ctypes.data, array.dtype, array.shape)
    assert not np.shares_memory(x.numpy(copy=True), array)


@pytest.mark.parametrize("name", PACKED)
def test_types_of_less_than_a_byte_are_packed(name):
    array = np.array(PACKED[name]).astype(getattr(ml_dtypes, name))
    assert tenon.from_numpy(array).astype("float32").tolist() == PACKED[name]
    assert tenon.tensor(PACKED[name], "float32").astype(array.dtype).numpy().tobytes() == array.tobytes()
    with pytest.raises(BufferError, match="cannot be shared"):
        tenon.tensor(array).__dlpack__()


@pytest.mark.parametrize("array", [A.T, A[:, ::-1, 1::2], np.broadcast_to(B, (2, 4)), np.frombuffer(B.tobytes(), "f4")])
def test_what_cannot_be_shared_is_copied_unless_that_is_forbidden(array):
    before = array.copy()
    for convert in (tenon.from_numpy, tenon.from_dlpack):
        x = convert(array)
        x += 1
        assert_array_equal(x.numpy(), before + 1)
        assert_array_equal(array, before)
        with pytest.raises(tenon.InvalidError, match="without a copy: it is"):
            convert(array, copy=False)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_scalars_and_empty_arrays_cross(shape):
    array = np.ones(shape, np.float32)
    assert_array_equal(np.from_dlpack(tenon.from_dlpack(array) + 1), array + 1, strict=True)


@pytest.mark.parametrize("convert", [tenon.from_numpy, tenon.from_dlpack])
def test_shared_memory_lives_as_long_as_it_is_used(convert):
    array = np.ones(1 << 16, np.float32)
    alive = weakref.ref(array)
    x = convert(array)
    doubled = x * 2
    array[:] = 5
    view = x.numpy()
    del array, x
    assert (view[0], doubled.numpy()[-1]) == (5, 2)
    assert alive() is not None
    del view
    tenon.wait()
    tenon.wait()
    assert alive() is None


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_dlpack_capsule_says_whether_it_holds_a_copy(is_copied):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address_in = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    capsules = [source.__dlpack__(max_version=(1, 0), copy=is_copied) for source in (tenon.tensor(B), B)]
    flags_offset = 24
    ours, numpys = (
        ctypes.c_uint64.from_address(address_in(each, b"dltensor_versioned") + flags_offset) for each in capsules
    )
    assert ours.value == numpys.value


def test_tensors_move_between_devices():
    runtime = tenon.Runtime(backends=["foo", "reference"])
    x = tenon.tensor(A, device="foo", runtime=runtime)
    y = ops.Relu(x - 3) + B
    assert (y.device, y.to("cpu").device, y.to("foo") is y) == ("foo:0", "cpu", True)
    assert_array_equal(y.numpy(), np.maximum(A - 3, 0) + B)
    assert_array_equal(np.from_dlpack(y, device="cpu"), y.numpy())
    assert tenon.from_dlpack(B, device="foo", runtime=runtime).device == "foo:0"
    alias = tenon.from_dlpack(y, runtime=runtime)
    alias += 1
    assert (alias.device, y.__dlpack_device__(), y.tolist()) == ("foo:0", (12, 0), alias.tolist())
    with pytest.raises(tenon.InvalidError, match="foo:0"):
        y + y.to("cpu")


def test_random_numbers_follow_the_seed_and_dropout_the_training_mode():
    draws = []
    for number in (1, 1, 2):
        tenon.seed(number)
        draws.append(ops.RandomNormal(shape=[4]).tolist())
    assert draws[0] == draws[1] != draws[2]
    with tenon.training():
        assert set(ops.Dropout(tenon.ones(100), 0.5).tolist()) == {0, 2}
    assert set(ops.Dropout(tenon.ones(100), 0.5).tolist()) == {1}


def test_a_monitor_and_a_profile_see_calls_and_runs(negate):
    program, x = tenon.load(negate), tenon.tensor(B)
    with tenon.monitor() as events, tenon.profile() as profile, tenon.bulk(), tenon.scope("outer"):
        with tenon.scope("inner"):
            y = ops.Abs(x)
        program.run({"x": y})
    assert [(event.op, event.scope, event.nodes) for event in events] == [
        ("Abs", "outer/inner", []),
        ("Neg", "outer", ["flip"]),
    ]
    assert_array_equal(events[1].outputs[0], -abs(B))
    assert {entry.scope: entry.runs for entry in profile.by_scope} == {"": 2, "outer": 2, "outer/inner": 1}
    assert {entry.op for entry in profile.by_node} == {"Abs", "Neg"}


def test_tensors_and_errors_pickle():
    variable = pickle.loads(pickle.dumps(tenon.tensor(A, requires_grad=True)))
    assert (variable.tolist(), variable.requires_grad) == (A.tolist(), True)
    table = tenon.tensor(A).requires_grad_(sparse=True)
    for twin in (pickle.loads(pickle.dumps(table)), copy.copy(table)):
        with tenon.record():
            ops.Gather(twin, [1]).sum().backward()
        assert twin.grad.storage == "row_sparse"
    assert pickle.loads(pickle.dumps(ops.Neg))(B).tolist() == (-B).tolist()
    for storage in ("csr", "row_sparse"):
        sparse = pickle.loads(pickle.dumps(tenon.tensor(A[0]).to_storage(storage)))
        assert (sparse.tolist(), sparse.storage) == (A[0].tolist(), storage)
    assert type(pickle.loads(pickle.dumps(tenon.FailedError("text")))) is tenon.FailedError


def test_a_list_of_tensors_is_not_taken_for_several_inputs():
    x = tenon.tensor(B)
    for parts in ([x, x], (B, B), [[1, 2, 3, 4], x]):
        with pytest.raises(TypeError, match="spread a list"):
            ops.Concat(parts, axis=0)
        assert ops.Sum(*parts).shape == (4,)
    assert ops.Sum([np.float32(1), 2.0], [3, 4]).tolist() == [4, 6]


def test_a_list_that_would_lose_gradients_is_refused():
    x = tenon.tensor(B, requires_grad=True)
    with pytest.raises(tenon.InvalidError, match="gradients cannot pass through a list"):
        ops.Relu([x, x])
    assert ops.Relu([x.detach(), x.detach()]).shape == (2, 4)
