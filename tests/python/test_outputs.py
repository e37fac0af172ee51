"""Runs for chosen outputs, and into the caller's arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

X = np.float32([1, -2, 3])


@pytest.fixture(params=["program", "context"])
def runner(model, request):
    program = tenon.load(
        model("""(float[N] x, string[M] s) => (float[N] y, float[N] z, string[M] t) {
            [flip] y = Neg(x) [size] z = Abs(x) t = Identity(s) }""")
    )
    return program if request.param == "program" else program.context()


def test_chosen_outputs_come_in_their_order_and_need_only_their_inputs(runner):
    assert list(runner.run({"x": X}, outputs=["z", "y", "z"])) == ["z", "y"]
    with tenon.monitor() as events:
        assert runner.run({"x": X}, outputs="z")["z"].tolist() == [1, 2, 3]
    assert [event.nodes for event in events] == [["size"]]
    assert runner.run(outputs=[]) == {}


def test_results_are_written_to_arrays_of_any_layout(runner):
    table = np.zeros((3, 2), np.float32)
    out = {"y": np.zeros(3, np.float32), "z": table[:, 1], "t": np.empty(1, object)}
    results = runner.run({"x": X, "s": ["word"]}, out=out)
    assert all(results[name] is out[name] for name in out)
    assert_array_equal(out["y"], -X)
    assert table.tolist() == [[0, 1], [0, 2], [0, 3]]
    assert out["t"].tolist() == ["word"]

    swapped = np.zeros(3, ">f4")
    assert runner.run({"x": X}, outputs=["y", "z"], out={"y": swapped})["z"].tolist() == [1, 2, 3]
    assert swapped.tolist() == [-1, 2, -3]


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        ({"y": np.zeros(4, np.float32)}, tenon.InvalidError, r"is float32\[3\], but the tensor .* is float32\[4\]"),
        ({"y": np.zeros(3)}, tenon.InvalidError, r"given for it is float64\[3\]"),
        ({"y": np.zeros(6)[::2]}, tenon.InvalidError, r"given for it is float64\[3\]"),
        ({"y": np.frombuffer(bytes(12), np.float32)}, tenon.InvalidError, "read-only"),
        ({"y": X}, tenon.InvalidError, "shares memory with an input"),
        ({"z": np.zeros(3, np.float32)}, tenon.InvalidError, "not among the outputs of this run"),
        ({"y": [0, 0, 0]}, TypeError, "NumPy or DLPack arrays, got list"),
        ([X], TypeError, "must be a dict"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(runner, out, error, message):
    with pytest.raises(error, match=message):
        runner.run({"x": X}, outputs=["y"], out=out)
    assert X.tolist() == [1, -2, 3]


def test_a_program_of_gradients_is_pruned_too(model):
    program = tenon.load(model("(float[N] a, float[N] b) => (float[N] y) { y = Mul(a, b) }")).differentiate(["a", "b"])
    outputs = program.run({"b": X, "a": X * 0, "y.seed": X}, outputs=["a.grad"])
    assert {name: array.tolist() for name, array in outputs.items()} == {"a.grad": [1, 4, 9]}
