"""ONNX's backend interface, also under ONNX's own test runner."""

import unittest
from pathlib import Path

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


def test_onnxs_runner_passes_cases_of_each_kind():
    data = Path(onnx.backend.test.__file__).parent / "data"
    names = ["test_conv_with_strides_padding", "test_string_concat", "test_loop13_seq", "test_identity_opt"]
    names += ["test_cast_FLOAT_to_INT4", "test_cast_FLOAT8E4M3FN_to_FLOAT", "test_sequence_model1", "test_Conv2d"]
    if not any(data.glob("node/*")):
        pytest.skip("this onnx package has no test data")
    cases = onnx.backend.test.BackendTest(tenon.backend, __name__).tests
    result = unittest.TestSuite(cases(f"{name}_cpu") for name in names).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])


@pytest.mark.parametrize("name", ["test_dft_inverse", "test_dft_inverse_opset19"])
def test_where_onnxs_inverse_dft_is_off_tenon_gives_the_exact_result(name):
    """ONNX's runner fails these. Its stored result is a float32 FFT's, and lies outside its tolerance of the truth."""
    folder = Path(onnx.backend.test.__file__).parent / "data/node" / name
    if not folder.exists():
        pytest.skip("this onnx package has no test data")
    data = sorted(folder.glob("test_data_set_0/*.pb"))
    *inputs, stored = (onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in data)
    spectrum = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    exact = np.stack([spectrum.real, spectrum.imag], axis=-1)
    (ours,) = tenon.backend.run_model(onnx.load(folder / "model.onnx"), inputs)
    np.testing.assert_allclose(ours, exact, rtol=1e-7, atol=1e-12)
    # Once ONNX mends its data this fails, and the cases belong in the test above.
    assert not np.allclose(exact, stored, rtol=1e-3, atol=1e-7)
