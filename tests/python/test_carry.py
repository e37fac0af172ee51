"""Outputs that a Context carries to its next call."""

import numpy as np
import onnx.parser
import pytest

import tenon

CACHE = """
<ir_version: 10, opset_import: ["" : 23]>
g (float[b, t] x, float[b, p] past) => (float[b, 1] y, float[b, n] present) <int64[1] last = {1}> {
  present = Concat<axis = 1>(past, x)
  y = ReduceSum(present, last)
}
"""


@pytest.fixture(params=[["cpu-onednn"], ["reference"], ["foo", "reference"]], ids=lambda names: names[0])
def program(request):
    return tenon.load(onnx.parser.parse_model(CACHE), backends=[*request.param])


def test_a_cache_is_fed_once_and_grows(program):
    context = program.context(carry={"present": "past"})
    tokens = np.random.default_rng(0).integers(9, size=(2, 200)).astype(np.float32)
    prompt = tokens[:, :5].copy()
    assert list(context.run({"x": tokens[:, 5:6], "past": prompt})) == ["y"]
    prompt[:] = -1
    for end in range(7, 201):
        y = context.run({"x": tokens[:, end - 1 : end]})["y"]
        np.testing.assert_array_equal(y[:, 0], tokens[:, :end].sum(axis=1))
    np.testing.assert_array_equal(context.carried()["past"], tokens)


def test_a_copy_of_the_state_rewinds_it_and_reset_clears_it(program):
    context = program.context(carry={"present": "past"})
    x = np.ones((2, 1), np.float32)
    context.run({"x": x, "past": x})
    saved = context.carried()
    assert context.run({"x": x})["y"][0, 0] == 3
    assert context.run({"x": x, **saved})["y"][0, 0] == 3
    with pytest.raises(tenon.InvalidError, match="must hold float32"):
        context.run({"x": x.astype(np.int32), **saved})
    assert context.run({"x": x})["y"][0, 0] == 4
    context.reset()
    assert context.carried() == {}
    with pytest.raises(tenon.InvalidError, match='input "past" is carried from output "present", but has no value'):
        context.run({"x": x})


def test_the_callers_arrays_take_the_outputs_that_are_not_carried(program):
    context = program.context(carry={"present": "past"})
    x, y = np.ones((2, 1), np.float32), np.zeros((2, 1), np.float32)
    assert context.run({"x": x, "past": x}, out={"y": y})["y"] is y
    with pytest.raises(tenon.InvalidError, match='output "present" is carried'):
        context.run({"x": x}, outputs=["present"])
    for misfit in (np.zeros((3, 1), np.float32), np.zeros((6, 1), np.float32)[::2]):
        with pytest.raises(tenon.InvalidError, match='output "y" is float32'):
            context.run({"x": x}, out={"y": misfit})
    assert context.carried()["past"].shape == (2, 2)


def test_bad_pairs_are_refused():
    program = tenon.load(onnx.parser.parse_model(CACHE))
    with pytest.raises(tenon.InvalidError, match='cannot carry output "past" to input "present"'):
        program.context(carry={"past": "present"})
    for carry in (["present"], {"present": 0}):
        with pytest.raises(TypeError, match="carry must be a dict from output names to input names"):
            program.context(carry=carry)


def test_a_mask_with_spare_capacity_keeps_its_rows(model):
    text = """(bool[b, p] past, bool[b, t] x) => (bool[b, n] present, int32[b, n] y) {
        present = Concat<axis = 1>(past, x) y = Cast<to = 6>(present) }"""
    context = tenon.load(model(text)).context(carry={"present": "past"})
    mask = np.random.default_rng(0).random((3, 300)) > 0.5
    context.run({"past": mask[:, :1], "x": mask[:, 1:2]})
    for end in range(3, 301):
        np.testing.assert_array_equal(context.run({"x": mask[:, end - 1 : end]})["y"], mask[:, :end])


def test_a_list_that_the_model_empties_is_empty(model):
    text = """(float[n] state, float[n] x, bool keep) => (float[m] next) {
        next = If(keep) <then_branch = a () => (float[k] z) { z = Concat<axis = 0>(state, x) },
                         else_branch = b () => (float[0] z) { z = Constant<value = float[0] {}>() }> }"""
    context = tenon.load(model(text)).context(carry={"next": "state"})
    context.run({"state": np.float32([1]), "x": np.float32([2]), "keep": np.True_})
    context.run({"x": np.float32([3, 4]), "keep": np.False_})
    assert context.carried()["state"].shape == (0,)
