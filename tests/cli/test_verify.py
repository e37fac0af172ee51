"""`tenon verify`."""

import numpy as np
import pytest

CHAIN = "(float[2, 4] x) => (float[2, 4] y) { [before] a = Exp(x) [culprit] b = Neg(a) [after] y = Tanh(b) }"
FAULTY = ("verify", "m.onnx", "--backends", "faulty,reference")


def test_sound_backends_agree(tenon):
    tenon.model(CHAIN)
    assert "agrees with reference" in tenon("verify", "m.onnx").stdout


def test_the_first_node_that_differs_is_named(tenon, faulty):
    tenon.model(CHAIN)
    said = tenon.refusal(*FAULTY)
    assert 'node "culprit" (Neg on faulty), in "b": 1 of 8 elements differ; at [1, 3]' in said
    assert "after" not in said
    assert tenon.refusal(*FAULTY) == said
    assert tenon.refusal(*FAULTY, "--seed", 1) != said
    tenon(*FAULTY, "--tolerance", 0.5)


def test_a_difference_that_the_outputs_hide_is_a_warning(tenon, faulty):
    tenon.model(CHAIN.replace("Tanh", "Sign"))
    assert '"culprit"' in tenon(*FAULTY).stderr


@pytest.mark.parametrize(
    ("name", "fed", "saved", "words"),
    [
        ("float", np.float32([1, np.nan, np.inf]), np.float32([1.0005, np.nan, np.inf]), None),
        ("float", np.float32([1]), np.float32([1.005]), "it is 1, expected 1.005"),
        ("float", np.float32([np.nan]), np.float32([1]), "it is nan"),
        ("float", np.float32([1]), np.float32([np.inf]), "expected inf"),
        ("float", np.float32([-3e38, 1]), np.float32([-3e38, 2]), "at [1]"),
        ("float", np.float32([1]), np.float32([1, 1]), "it is float32[1], expected float32[2]"),
        ("float16", np.float16([1]), np.float16([1.005]), None),
        ("double", np.float64([1]), np.float64([1.0005]), "differ"),
        ("int64", np.int64([2**60]), np.int64([2**60 + 1]), f"expected {2**60 + 1}"),
        ("string", np.array(["a"]), np.array(["b"]), 'expected "b"'),
    ],
)
def test_saved_outputs_are_compared_by_element_type(tenon, name, fed, saved, words):
    tenon.model(f"({name}[N] x) => (y) {{ y = Identity(x) }}")
    tenon.save("data", x=fed, y=saved)
    done = tenon("verify", "m.onnx", "--inputs", "data", "--expect", "data", status=int(words is not None))
    assert (words or "") in done.stderr


def test_a_missing_saved_output_is_an_error(tenon, negate):
    assert "y.npy or output_0.pb" in tenon.refusal("verify", "m.onnx", "--inputs", "in", "--expect", "in")


def test_a_backend_that_runs_no_node_is_a_warning(tenon, faulty):
    tenon.model("(float[2] x) => (float[2] y) { y = Exp(x) }")
    assert "faulty ran no node" in tenon(*FAULTY).stderr
    assert tenon("verify", "m.onnx").stderr == ""


def test_the_movement_of_a_lower_precision_is_measured(tenon):
    # FOO's float16 has no 2049.
    tenon.model("(float[1] x) => (y, z) { y = Add(x, one) z = Shape(x) }", one=np.float32([1]))
    tenon.save("data", x=np.float32([2048]))
    command = ("verify", "m.onnx", "--inputs", "data", "--backends", "foo,reference", "--precision", "float16")
    said = tenon(*command).stdout
    assert "agrees with reference" in said
    assert "y  the lower precision moved it by up to 1, 0.049% of its largest" in said
    assert "z  the lower precision moved it not at all" in said
    assert 'output "y" moved by up to 1' in tenon.refusal(*command, "--tolerance", 1e-5)
    tenon.save("data", x=np.float32([1e6]))
    assert "it is inf, expected" in tenon.refusal(*command)


def test_the_precision_flag_overrides_each_backend_that_has_the_setting(tenon):
    tenon.model(CHAIN)
    tenon.write("bad.toml", '[backend.cpu-onednn]\nprecision = "int3"')
    assert "lower precision" in tenon("verify", "m.onnx", "--config", "bad.toml", "--precision", "bfloat16").stdout
    assert "lower precision" not in tenon("verify", "m.onnx", "--precision", "float32").stdout
    assert 'precision must be "float32" or "bfloat16", got bf16' in tenon.refusal(
        "plan", "m.onnx", "--precision", "bf16"
    )
    assert "has no effect" in tenon("plan", "m.onnx", "--backends", "reference", "--precision", "bfloat16").stderr
