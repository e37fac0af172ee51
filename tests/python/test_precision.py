"""The keyword `precision`."""

import pickle

import numpy as np
import pytest

import tenon


@pytest.fixture
def increment(model):
    return model("(float[1] x) => (float[1] y) { y = Add(x, one) }", one=np.float32([1]))


def after_2048(program):
    """FOO's float16 has no 2049."""
    return program.run({"x": np.float32([2048])})["y"][0]


def test_it_reaches_the_backends_that_have_the_setting_and_survives_a_pickle(increment):
    backends = ["foo", "reference"]
    program = tenon.load(increment, backends=backends, precision="float16")
    assert after_2048(program) == after_2048(pickle.loads(pickle.dumps(program))) == 2048
    assert after_2048(tenon.load(increment, backends=backends, isolate=["foo"], precision="float16")) == 2048
    config = {"backend": {"foo": {"precision": "float16"}}}
    assert after_2048(tenon.load(increment, backends=backends, config=config, precision="float32")) == 2049


def test_bad_values_are_refused(increment):
    with pytest.raises(tenon.InvalidError, match='precision must be "float32" or "bfloat16", got half'):
        tenon.load(increment, precision="half")
    with pytest.raises(TypeError, match="precision must be a string, got int"):
        tenon.load(increment, precision=16)
    with pytest.raises(tenon.InvalidError, match='takes only precision, got "kernels"'):
        tenon.load(increment, config={"backend": {"*": {"kernels": "onednn"}}})
