"""Every node test of the pinned `onnx` package, on the default backends and on the reference backend alone."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import tenon

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name.removeprefix("test_"): case for case in collect_testcases(None)}

#: The cases that must fail, by pattern, and why. One that starts to pass fails the suite until it is taken out.
EXCEPTIONS = {
    "bernoulli.*|training_dropout(_default)?(_mask)?": "they expect the draws of NumPy's generator",
    "image_decoder_.*": "ImageDecoder needs image codecs, and is not defined",
    "attention_4d_causal_fp16_expanded": "rounding each step to float16 moves two elements by two ulps",
    "dft_inverse(_opset19)?": "they expect the rounding errors of a float32 FFT where the result is 0",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what a window covers past the padding, which ONNX Runtime does not either"
    ),
    "logsoftmax_small_log_probability_.*_expanded(_ver18)?": "the older function body rounds 1 + a tiny sum to 1",
}
BACKENDS = {"default": {}, "reference": {"backends": ["reference"]}}


def parameter_for(name):
    reasons = [reason for pattern, reason in EXCEPTIONS.items() if re.fullmatch(pattern, name)]
    return pytest.param(name, marks=[pytest.mark.xfail(reason=reason, strict=True) for reason in reasons])


def as_value(value):
    if isinstance(value, list):
        return [as_value(element) for element in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_close(got, expected, case):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair, case)
    elif expected.dtype.kind in "OU":
        assert got.tolist() == expected.tolist()
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if "float" not in expected.dtype.name:
            np.testing.assert_array_equal(got, expected)
            return
        # ONNX's own runner gives bfloat16 the same two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol, case.atol)


@pytest.fixture(scope="module", params=BACKENDS)
def runtime(request):
    return tenon.Runtime(threads=1, **BACKENDS[request.param])


@pytest.mark.parametrize("name", [parameter_for(name) for name in CASES])
def test_node(name, runtime):
    case = CASES[name]
    prepared = tenon.backend.prepare(case.model, runtime=runtime)
    for inputs, outputs in case.data_sets:
        assert_close(list(prepared.run(as_value(list(inputs)))), as_value(list(outputs)), case)


def test_every_exception_names_a_case():
    for pattern in EXCEPTIONS:
        assert any(re.fullmatch(pattern, name) for name in CASES), pattern
