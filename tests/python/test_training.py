"""Gradients, sparse storage and traces, as far as the bindings are concerned."""

import numpy as np
import onnx
import onnx.reference
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon
from tenon import ops

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(5, 3)).astype(np.float32)
W = GENERATOR.normal(size=(3, 2)).astype(np.float32)


def test_backward_fills_grad():
    w = tenon.tensor(W, requires_grad=True)
    assert w.grad is None
    assert not (X @ w).requires_grad
    with tenon.record():
        loss = ((X @ w) ** 2).sum()
        with tenon.record(False):
            assert not (w * 2).requires_grad
        assert not w.detach().requires_grad
    loss.backward()
    assert_allclose(w.grad.numpy(), 2 * X.T @ X @ W, rtol=1e-5)
    assert loss.grad is None
    with pytest.raises(tenon.Error, match="tape"):
        loss.backward()
    w.grad = None
    assert w.grad is None


def test_descent_takes_the_steps_that_numpy_takes():
    w = tenon.tensor(np.zeros_like(W), requires_grad=True)
    expected = np.zeros_like(W)
    for _ in range(20):
        expected -= 0.5 * 2 * X.T @ (X @ expected - X @ W) / 10
        with tenon.record():
            error = X @ w - X @ W
            loss = (error * error).mean()
        loss.backward()
        w -= 0.5 * w.grad
    assert_allclose(w.numpy(), expected, atol=1e-5)


def test_gradients_accumulate_take_seeds_and_have_gradients():
    x = tenon.tensor([1.0, 2.0]).requires_grad_(accumulate=True)
    with tenon.record():
        cube = x * x * x
    cube.backward(retain_graph=True)
    cube.backward([1, 10], retain_graph=True)
    assert x.grad.tolist() == [6, 132]
    (slope,) = tenon.gradients(cube, x, create_graph=True)
    assert tenon.gradients([slope], [x], [[1, 2]])[0].tolist() == [6, 24]


def test_a_table_gets_a_row_sparse_gradient():
    table = tenon.ones((4, 2)).requires_grad_(sparse=True)
    with tenon.record():
        total = table[[3, 1, 3]].sum()
    total.backward()
    values, rows, offsets = tenon.sparse.components(table.grad)
    assert (values.tolist(), rows.tolist(), offsets) == ([[1, 1], [2, 2]], [1, 3], None)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil"])
def test_scipy_matrices_convert_both_ways(form):
    scipy = pytest.importorskip("scipy")
    matrix = scipy.sparse.coo_array((np.float32([1, 2, 3, 4]), ([2, 0, 2, 2], [4, 1, 0, 4])), (4, 5)).asformat(form)
    sparse = tenon.sparse.from_scipy(matrix)
    assert repr(sparse) == "<tenon.Tensor csr float32[4, 5] on cpu>"
    assert_allclose((sparse @ X).numpy(), matrix @ X, rtol=1e-5)
    back = tenon.sparse.to_scipy(sparse * 2)
    assert back.nnz == 3
    assert_array_equal(back.toarray(), matrix.toarray() * 2, strict=True)


def test_sparse_tensors_are_made_from_components():
    assert tenon.sparse.csr((2, 2), [5.0], [1], [0, 0, 1]).tolist() == [[0, 0], [0, 5]]
    assert tenon.sparse.row_sparse((2, 1), [[5.0]], [1]).tolist() == [[0], [5]]
    assert tenon.sparse.sum_into_rows((2,), [1.0, 2.0], [0, 0]).tolist() == [3, 0]
    assert tenon.zeros((2, 2), storage="csr").to_storage("dense").tolist() == [[0, 0], [0, 0]]
    with pytest.raises(tenon.InvalidError, match="7"):
        tenon.sparse.csr((2, 2), [5.0], [7], [0, 0, 1])


def test_deferred_calls_wait_for_a_read():
    with tenon.deferred():
        y = tenon.tensor(X) @ W
    assert (y.shape, repr(y)) == ((5, 2), "<tenon.Tensor deferred float32[5, 2] on cpu>")
    assert_allclose(y.numpy(), X @ W, rtol=1e-5)


def test_a_trace_runs_saves_and_differentiates(tmp_path):
    w = tenon.tensor(W)
    program = tenon.trace(lambda x: {"y": ops.Relu(x @ w)[:, 0] + 1}, {"x": ("float32", ["batch", 3])}, names={"w": w})
    assert (program.outputs[0].shape, program.weight_names()[0]) == (("batch",), "w")
    expected = np.maximum(X @ W, 0)[:, 0] + 1
    assert_allclose(program.run({"x": X})["y"], expected, rtol=1e-5)
    assert_allclose(program(tenon.tensor(X[:2])).numpy(), expected[:2], rtol=1e-5)

    program.save(tmp_path / "traced.onnx")
    onnx.checker.check_model(tmp_path / "traced.onnx", full_check=True)
    (theirs,) = onnx.reference.ReferenceEvaluator(str(tmp_path / "traced.onnx")).run(None, {"x": X})
    assert_allclose(theirs, expected, rtol=1e-5)

    slope = program.differentiate(["w"]).run({"x": X, "y.seed": np.ones(5, np.float32)})["w.grad"]
    assert_allclose(slope[:, 0], X[(X @ W)[:, 0] > 0].sum(0), rtol=1e-5)


def test_a_trace_names_its_outputs_and_cannot_branch_on_data():
    program = tenon.trace(lambda a, b: (a + b, a - b), {"a": X, "b": tenon.tensor(X)})
    assert [(info.name, info.shape) for info in program.outputs] == [("output_0", (5, 3)), ("output_1", (5, 3))]
    with pytest.raises(tenon.Error, match="trace"):
        tenon.trace(lambda x: x if x.sum() > 0 else -x, {"x": X})
    with pytest.raises(TypeError, match="must return tensors"):
        tenon.trace(lambda x: None, {"x": X})
    assert (tenon.ones(1) + 1).tolist() == [2]


def test_a_call_may_overwrite_the_weight_that_it_has_just_packed():
    x, weight = tenon.ones((256, 256)), tenon.ones((256, 256))
    for _ in range(2):
        (x @ weight).wait()
    tenon.ops.MatMul(x, weight, out=weight)
    assert (weight.numpy() == 256).all()


def test_the_tape_keeps_an_input_that_shares_the_memory_of_the_output():
    memory = np.float32([2])
    x, y, weight = tenon.from_numpy(memory), tenon.from_numpy(memory), tenon.tensor([3.0], requires_grad=True)
    with tenon.record():
        tenon.ops.Mul(weight, x, out=y)
    y.backward()
    assert weight.grad.tolist() == [2]
