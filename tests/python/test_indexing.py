"""Indexing, assignment and reductions, against NumPy's."""

import numpy as np
import pytest

import tenon
from tenon import ops

DATA = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
CHOICES = [0, -1, slice(None), slice(1, None), slice(None, None, -2), slice(-9, 1), None, [1, 0], np.array([[0], [1]])]


def drawn_keys(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        key = [CHOICES[choice] for choice in random.integers(len(CHOICES), size=random.integers(5))]
        if random.random() < 0.3:
            key.insert(random.integers(len(key) + 1), Ellipsis)
        yield tuple(key)


MASKS = [DATA > 50, DATA[:, :, 0, 0] > 30, (slice(None), np.array([True, False, True])), (1, ..., DATA[0, 0] > 9), []]


def as_tensors(key):
    if isinstance(key, tuple):
        return tuple(map(as_tensors, key))
    return tenon.tensor(key) if isinstance(key, np.ndarray) else key


def test_any_key_reads_what_numpy_reads():
    x = tenon.tensor(DATA)
    for key in [*drawn_keys(400), *MASKS]:
        np.testing.assert_array_equal(x[as_tensors(key)].numpy(), DATA[key], err_msg=str(key), strict=True)


def test_any_key_writes_what_numpy_writes():
    for key in [*drawn_keys(200), *MASKS]:
        part = DATA[key]
        for value in (-1, -np.arange(part.size).reshape(part.shape)):
            x, expected = tenon.tensor(DATA), DATA.copy()
            x[as_tensors(key)] = expected[key] = value
            np.testing.assert_array_equal(x.numpy(), expected, err_msg=str(key))


def test_keys_work_in_a_trace_with_symbolic_sizes():
    for key in [*drawn_keys(25), *MASKS[:3]]:

        def function(x, key=key):
            y = x.copy()
            y[key] = 2 * x[key]
            return y

        expected = DATA.copy()
        expected[key] *= 2
        program = tenon.trace(function, {"x": ("float32", ["a", "b", 4, "d"])})
        np.testing.assert_array_equal(program.run({"x": DATA})["output"], expected, err_msg=str(key))


def test_a_tensor_of_unknown_rank_can_be_indexed_in_a_trace():
    program = tenon.trace(lambda x: ops.Squeeze(x)[1, None, ..., 1:, 0], {"x": ("float32", ["a", 3, 4, 5])})
    np.testing.assert_array_equal(program.run({"x": DATA})["output"], DATA[1, None, ..., 1:, 0])


def test_an_index_of_unknown_rank_can_be_traced():
    program = tenon.trace(lambda x, i: x[ops.Squeeze(i)], {"x": DATA, "i": ("int64", ["n", 1])})
    np.testing.assert_array_equal(program.run({"x": DATA, "i": [[1], [0]]})["output"], DATA[[1, 0]])


def test_symbolic_sizes_compute_like_numbers():
    def function(x):
        batch, width = x.shape
        assert (x.ndim, width) == (2, 4)
        with pytest.raises(tenon.InvalidError, match="symbolic"):
            range(batch)
        return x.reshape(batch * 2, -1) / batch, x[: batch // 2] * batch**-0.5, tenon.ones((batch, 1)), x.std(ddof=1)

    x = DATA[0, :, :, 0].repeat(2, axis=0)
    results = tenon.trace(function, {"x": ("float32", ["batch", 4])}).run({"x": x}).values()
    for result, expected in zip(
        results, [x.reshape(12, -1) / 6, x[:3] * 6**-0.5, np.ones((6, 1)), x.std(ddof=1)], strict=True
    ):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "key", [2, (0, -4), [0, 2], (slice(None), [[3]]), np.uint64([2**63]), (..., [0, 1], [0, 1, 2]), 0.5]
)
def test_a_bad_index_fails_at_the_call(key):
    x = tenon.tensor(DATA)
    with pytest.raises(IndexError):
        x[as_tensors(key)]
    with pytest.raises(IndexError):
        x[key] = 0
    np.testing.assert_array_equal(x.numpy(), DATA)


def test_an_assignment_that_would_land_in_a_copy_is_an_error():
    x = tenon.tensor(DATA)
    row = x[0]
    for statement in (
        "x[0][1] = 0",
        "x[[0]][0] = 0",
        "x.T[0] = 0",
        "x.reshape(-1)[0] = 0",
        "row[0] = 0",
        "x[0][1][2] += 1",
    ):
        with pytest.raises(TypeError, match="would not reach"):
            exec(statement, {"x": x, "row": row})
    chosen, copied, shaped = x[[0]], row.copy(), tenon.zeros(4).reshape(2, 2)
    chosen[0] = copied[0] = shaped[0] = 7
    x[0, 0, 0] += 1
    assert (shaped.tolist(), x[0, 0, 0, :2].tolist(), float(row[0, 0, 0])) == ([[7, 7], [0, 0]], [1, 2], 0)
    with pytest.raises(ValueError, match=r"shape \(2,\) cannot be assigned to a part of shape \(5,\)"):
        x[0, 0, 0] = [1, 2]


def test_gradients_flow_through_keys_and_recorded_writes():
    w = tenon.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    with tenon.record():
        h = w * 1
        h[0] = w[[1, 1], [0, 1]] * 10
        h += w[:, [0]]
        h **= 2
        with pytest.raises(tenon.InvalidError, match="variable"):
            w[0] = 0
    h.backward()
    assert w.grad.tolist() == [[144, 0], [658, 834]]


@pytest.mark.parametrize("name", ["argmax", "argmin", "any", "all", "std", "var"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.uint8, bool])
def test_reductions_give_numpys_values_and_types(name, dtype):
    array = np.array([[0, 3, 3], [5, 0, 200]]).astype(dtype)
    for options in ({}, {"axis": 0}, {"axis": -1, "keepdims": True}, {"keepdims": True}):
        result, expected = getattr(np, name)(tenon.tensor(array), **options), getattr(np, name)(array, **options)
        assert isinstance(result, tenon.Tensor)
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(result.numpy(), expected, rtol=2e-3 if dtype == np.float16 else 1e-6)


def test_reductions_of_nan_and_of_nothing():
    x, empty = tenon.tensor([1, np.inf, np.nan, np.nan]), tenon.zeros((0, 2))
    assert (int(x.argmax()), int(x.argmin()), bool(x.all())) == (2, 2, True)
    assert (bool(empty.any()), bool(empty.all()), empty.flatten().shape) == (False, True, (0,))
    with pytest.raises(ValueError, match="empty axis"):
        empty.argmax(0)
