"""The operators and reductions of tensors against NumPy's, over all of NumPy's types that ONNX computes with."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon
from tenon import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = ["bool", "float16", "float32", "float64"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
REFUSALS = (TypeError, ValueError, OverflowError, tenon.Error)


def samples(dtype):
    """Both signs and the ends of the range, with no zero among integers, which is no divisor."""
    kind = np.dtype(dtype).kind
    if kind == "f":
        return np.array([-7.5, -2, 0, 0.1, 1, 3, np.inf, np.nan], dtype)
    if kind == "b":
        return np.array([True, True])
    limits = np.iinfo(dtype)
    return np.array([1, 2, 7, limits.max] + ([-1, -3, limits.min] if kind == "i" else []), dtype)


def check(function, *operands):
    """Each array in turn is a tensor, and then all are. What NumPy refuses is refused."""
    try:
        expected = function(*(np.copy(side) if isinstance(side, np.ndarray) else side for side in operands))
    except REFUSALS:
        expected = None
    arrays = [position for position, side in enumerate(operands) if isinstance(side, np.ndarray)]
    for chosen in {*((position,) for position in arrays), tuple(arrays)}:
        given = [np.copy(side) if position in arrays else side for position, side in enumerate(operands)]
        given = [tenon.tensor(side) if position in chosen else side for position, side in enumerate(given)]
        if expected is None:
            with pytest.raises(REFUSALS):
                np.asarray(function(*given))
            continue
        result = np.asarray(function(*given))
        if result.dtype.kind == "f":
            tolerance = 8 * np.finfo(result.dtype).eps
            assert_allclose(result, expected, rtol=tolerance, strict=True, err_msg=repr(operands))
        else:
            assert_array_equal(result, expected, strict=True, err_msg=repr(operands))


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_two_arrays_of_any_types(name):
    pairs = [*zip(TYPES, TYPES, strict=True), *itertools.permutations(["bool", "uint8", "int32", "float16"], 2)]
    for left, right in [*pairs, ("float32", "float64"), ("uint32", "int8")]:
        others = samples(right)
        check(getattr(operator, name), samples(left)[:, None], others)
        if name == "pow":
            check(operator.pow, samples(left)[:, None], others[others > 0])


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int64", "uint64", "float16", "float32"])
def test_an_array_and_a_number_on_either_side(name, dtype):
    for number in (True, 3, -3, 300, 2**63 + 1, 255.0, -0.1):
        if dtype == "bool" and number == 2**63 + 1 and name in COMPARISONS:
            continue
        check(getattr(operator, name), samples(dtype), number)
        check(getattr(operator, name), number, samples(dtype))


@pytest.mark.parametrize("other", [np.int64(300), np.float32(0.5), [200, 1, 2, 3], [0.5] * 4], ids=repr)
def test_numpy_scalars_and_lists_widen_integers_and_leave_floats_their_type(other):
    check(operator.mul, samples("uint8"), other)
    for dtype in (np.float32, ml_dtypes.bfloat16):
        assert (other * tenon.ones(4, dtype)).dtype == dtype


@pytest.mark.parametrize("name", [f"i{name.rstrip('_')}" for name in ARITHMETIC] + ["imatmul"])
def test_an_augmented_assignment_writes_in_place_or_changes_nothing(name):
    function = getattr(operator, name)
    for left, right in itertools.product(["bool", "uint8", "int32", "float32"], ["bool", "int32", "float64"]):
        if (name, left) == ("imatmul", "bool"):
            continue
        start, other = np.array([[7, 2], [3, 5]], left), np.array([[1, 2], [3, 2]], right)
        memory, array, expected = start.copy(), start.copy(), start.copy()
        try:
            function(expected, other)
        except TypeError:
            with pytest.raises(TypeError):
                function(tenon.from_numpy(memory), other)
        else:
            target = tenon.from_numpy(memory)
            assert function(target, other) is target
            assert function(array, tenon.tensor(other)) is array
        assert_array_equal(memory, expected)
        assert_array_equal(array, expected)


@pytest.mark.parametrize("dtype", TYPES)
def test_reductions_and_signs(dtype):
    array = np.array([[100, 90, 3], [1, 0, 120]]).astype(dtype)
    for name, axis in itertools.product(["sum", "prod", "mean", "max", "min", "cumsum"], [None, -1]):
        check(operator.methodcaller(name, axis), array)
        check(lambda x, name=name, axis=axis: getattr(np, name)(x, axis), array)
    check(operator.neg, samples(dtype))
    check(abs, samples(dtype))


def test_the_operators_of_onnx_keep_their_meaning():
    assert ops.Div(tenon.tensor([-7, 7]), 2).tolist() == [-3, 3]
    assert ops.ReduceSum(np.uint8([200, 100])).tolist() == [44]


def test_an_integer_division_by_zero_is_refused():
    for function in (operator.floordiv, operator.mod):
        with pytest.raises(tenon.InvalidError):
            function(tenon.tensor([1, 2]), 0).wait()


def test_promotion_works_in_a_trace():
    program = tenon.trace(lambda x: (x // 2 + x**2).sum() / 4, {"x": ("uint8", ["n"])})
    assert program.run({"x": [3, 5]})["output"] == 9.25


def test_other_ufuncs_give_arrays():
    x = tenon.tensor([1.0, 4.0])
    assert_array_equal(np.sqrt(x), np.float32([1, 2]), strict=True)
    with pytest.raises(TypeError, match="cannot write to a tensor"):
        np.sqrt(x, out=x)


@pytest.mark.parametrize("convert", [tenon.tensor, tenon.from_numpy])
@pytest.mark.parametrize("repeats", [1, 1 << 15])
def test_any_byte_but_zero_is_a_true_bool(convert, repeats):
    raw = np.tile(np.uint8([0, 1, 2, 255]), repeats)
    mask = convert(raw.view(bool))
    assert mask.sum().item() == (mask == np.True_).sum().item() == mask.detach().sum().item() == 3 * repeats
    assert (~mask).tolist()[:4] == [True, False, False, False]
    assert raw[:4].tolist() == [0, 1, 2, 255]


def test_an_integer_power_can_be_traced():
    power = tenon.trace(lambda a, b: a**b, {"a": ("int64", [2]), "b": ("int64", [2])})
    assert power.run({"a": [2, 3], "b": [5, 2]})["output"].tolist() == [32, 9]


def test_a_numpy_scalar_compares_alike_on_either_side():
    tenth = tenon.tensor([0.1])
    assert (np.float64(0.1) == tenth).tolist() == (tenth == np.float64(0.1)).tolist() == [True]


def test_an_empty_axis_has_no_maximum():
    for axis in (None, 0, -2, (0, 1)):
        with pytest.raises(tenon.InvalidError, match="an empty axis"):
            tenon.zeros((0, 3)).max(axis)
    assert tenon.zeros((0, 3)).min(1).shape == (0,)
