"""ONNX's backend interface, also under ONNX's own test runner."""

import unittest

import numpy as np
import onnx
import onnx.backend.test
import pytest

import tenon

X = np.float32([1, -2, 3])


def test_a_model_takes_a_list_a_dict_or_one_array(model):
    proto = onnx.load(model("(float[3] b, float[3] x) => (float[3] y) { y = Sub(x, b) }", b=X))
    prepared = tenon.backend.prepare(proto, backends=["reference"])
    for inputs in (X * 3, [X * 3], {"x": X * 3}, [X * 2, X * 4]):
        outputs = prepared.run(inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == (X * 2).tolist()
    assert tenon.backend.run_model(proto, [X])[0].tolist() == [0, 0, 0]
    with pytest.raises(tenon.InvalidError, match="takes 1 inputs, but was given 3"):
        prepared.run([X, X, X])


def test_a_node_runs_alone_also_under_a_newer_onnx(monkeypatch):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: 99)
    clip = onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert tenon.backend.run_node(clip, [X, np.float32(2)]).y.tolist() == [1, -2, 2]
    old = onnx.helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert tenon.backend.run_node(old, {"x": X}, opset_version=6).y.tolist() == [1, 0, 3]


def test_it_says_what_it_supports(negate, model):
    assert tenon.backend.supports_device("CPU")
    assert not tenon.backend.supports_device("TPU")
    assert tenon.backend.is_compatible(onnx.load(negate))
    foreign = model("(float[3] x) => (float[3] y) { y = acme.Magic(x) }", imports='"acme": 1')
    assert not tenon.backend.is_compatible(onnx.load(foreign))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # From the NumPy code that makes the cases.
def test_onnxs_runner_passes_cases_of_each_kind():
    names = ["test_conv_with_strides_padding", "test_string_concat", "test_loop13_seq", "test_identity_opt"]
    names += ["test_cast_FLOAT_to_INT4", "test_cast_FLOAT8E4M3FN_to_FLOAT", "test_sequence_model1"]
    cases = onnx.backend.test.BackendTest(tenon.backend, __name__).tests
    result = unittest.TestSuite(cases(f"{name}_cpu") for name in names).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])
