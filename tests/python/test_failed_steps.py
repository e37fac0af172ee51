"""A step that fails loses no weights, and no gradient is dropped in silence."""

import contextlib
import copy
import itertools
import pickle

import numpy as np
import pytest

import tenon
from tenon import ops


def loss_of(w, labels):
    with tenon.record():
        return ops.SoftmaxCrossEntropyLoss(ops.Concat(w, w, axis=0), labels)


@pytest.mark.parametrize("device", ["cpu", "foo"])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, tenon.bulk, tenon.deferred])
@pytest.mark.parametrize("reads_loss", [True, False])
def test_training_goes_on_after_a_bad_label_as_if_the_batch_had_been_skipped(device, mode, reads_loss):
    runtime = tenon.Runtime(backends=["foo", "reference"], config={"log_level": "off"})

    def step(w, labels):
        with mode():
            loss = loss_of(w, labels)
            loss.backward()
            w -= 0.1 * w.grad
        (loss if reads_loss else w).wait()

    w, undisturbed = (tenon.tensor([[1.0, 2, 3]], requires_grad=True, device=device, runtime=runtime) for _ in range(2))
    step(w, [0, 1])
    with pytest.raises(tenon.InvalidError, match="out of range"):
        step(w, [0, 3])
    step(w, [2, 2])
    step(undisturbed, [0, 1])
    step(undisturbed, [2, 2])
    assert w.tolist() == undisturbed.tolist() != [[1, 2, 3]]


def test_a_failed_pass_keeps_the_gradient_that_has_accumulated():
    w = tenon.zeros((1, 2), runtime=tenon.Runtime(config={"log_level": "off"})).requires_grad_(accumulate=True)
    for _ in range(2):
        failed = loss_of(w, [0, 2])
        with pytest.raises(tenon.InvalidError, match="out of range"):
            failed.backward()
        loss_of(w, [0, 0]).backward()
    w -= w.grad
    assert w.tolist() == [[1, -1]]


def test_a_time_limit_ends_a_loop_of_calls_and_leaves_the_weights():
    w = tenon.ones((256, 256))
    with pytest.raises(tenon.FailedError, match="time limit"), tenon.cancellation(0.02):
        while True:
            w -= 0 * (w @ w)
    assert (w + 1).min().item() == 2


@pytest.mark.parametrize(
    "expression",
    [
        *["np.abs(w)", "np.asarray(w)", "np.linalg.norm(w)", "np.stack([w, w])", "np.from_dlpack(w)", "copy.copy(w)"],
        *["tenon.tensor(w)", "tenon.tensor([w, w])", "tenon.from_numpy(w)", "tenon.from_dlpack(w)"],
        *["np.ones(2).__iadd__(w)", "triple.run({'x': w})", "triple.context().run({'x': w})"],
        *["(w * 2).requires_grad_()", "tenon.tensor([1, 2]) + [w[0], w[1]]", "pickle.dumps(w)"],
    ],
)
def test_what_would_drop_a_gradient_is_refused_while_recording(expression):
    triple = tenon.trace(lambda x: x * 3, {"x": ("float32", [2])})
    w = tenon.tensor([1.0, -2.0], requires_grad=True)
    names = {"np": np, "copy": copy, "pickle": pickle, "tenon": tenon, "triple": triple}
    eval(expression, names | {"w": w})
    with tenon.record():
        eval(expression, names | {"w": w.detach()})
        with pytest.raises(tenon.InvalidError, match="detach"):
            eval(expression, names | {"w": w})


def test_numpy_operators_and_reductions_are_recorded():
    w = tenon.tensor([1.0, -2.0], requires_grad=True)
    with tenon.record():
        loss = np.sum(np.float64([2, 3]) * w) + np.mean(w**2)
    loss.backward()
    assert w.grad.tolist() == [3, 1]


def test_a_variable_keeps_its_tape_and_its_gradient_can_be_scaled():
    w = tenon.tensor([1.0, 2.0], requires_grad=True)
    with tenon.record():
        loss = (w * w).sum()
    w.requires_grad_()
    loss.backward()
    w.requires_grad_()
    w.grad *= 0.5
    w.grad **= 2
    assert w.grad.tolist() == [1, 4]


def test_none_for_any_argument_is_at_worst_an_exception():
    x = tenon.tensor([[1.0]], requires_grad=True)
    program = tenon.trace(lambda a, b: a + b, {"a": x, "b": x})
    functions = [getattr(x, name) for name in dir(x) if not name.startswith("_")]
    functions += [getattr(tenon.sparse, name) for name in tenon.sparse.__all__]
    functions += [tenon.tensor, tenon.from_numpy, tenon.from_dlpack, tenon.full, tenon.zeros, tenon.gradients]
    functions += [tenon.call, ops.Add, ops.Concat, ops.SequenceInsert, ops.Optional, program, x.__getitem__, x.__add__]
    calls = [each for count in (1, 2, 3) for each in itertools.product([None, x, [x, None]], repeat=count)]
    for function, arguments in itertools.product(filter(callable, functions), calls):
        with contextlib.suppress(tenon.Error, TypeError, ValueError, AttributeError, IndexError):
            function(*arguments)
    assert x.shape == (1, 1)
