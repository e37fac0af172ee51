"""What a refusal says of its cause, and of the remedy in the reader's own terms."""

import subprocess

import numpy as np
import pytest

import tenon

IMPORTS = '"": 21, "com.microsoft": 1, "com.microsoft.nchwc": 1, "org.example": 1'


def refusal(action, *arguments, **options):
    with pytest.raises(tenon.Error) as caught:
        action(*arguments, **options)
    return str(caught.value)


def program_refusal(*words):
    done = subprocess.run([tenon.prefix() / "bin/tenon", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    return done.stderr


def test_the_remedy_is_a_keyword_in_python_and_a_flag_in_the_program(model, tmp_path):
    private = model("(float[1] x) => (y) { y = org.example.Swirl(x) }", imports=IMPORTS)
    assert refusal(tenon.load, private).endswith('name one with plugins=["NAME"]')
    assert "name one with --plugin NAME" in program_refusal("plan", private)
    assert 'with plugins=["NAME"]' in refusal(tenon.load, private, backends=["bcq"])

    rare = model("(float[2, 2] x) => (y) { y = Det(x) }")
    assert "list reference last with backends=[...]" in refusal(tenon.load, rare, backends=["cpu-onednn"])
    assert "list reference last with --backends" in program_refusal("plan", rare, "--backends", "cpu-onednn")

    assert 'as in config={"limits": {"rank": N}}' in refusal(tenon.load, rare, config={"limits": {"rank": 1}})
    (tmp_path / "t.toml").write_text("limits.rank = 1")
    assert "limits.rank sets it, in the file of --config" in program_refusal(
        "plan", rare, "--config", tmp_path / "t.toml"
    )


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("com.microsoft.BiasSplitGelu", "it is a contrib operator of ONNX Runtime that Tenon lacks"),
        ("ImageDecoder", "it is an operator of ONNX that Tenon lacks"),
        ("ScaledTanh", "it is an experimental operator of early ONNX"),
        ("Swish", "it needs opset 24"),
        ("FastGelu", "an operator of this name is in the domain com.microsoft"),
        ("GroupNorm", "an operator of this name is in another domain"),
        ("com.microsoft.nchwc.Conv", "save it at ORT_ENABLE_EXTENDED"),
    ],
)
def test_a_real_operator_is_not_called_a_typo(model, op, words):
    message = refusal(tenon.load, model(f"(float[1] x) => (y) {{ y = {op}(x) }}", imports=IMPORTS))
    assert words in message
    assert "did you mean" not in message
    assert "ort-contrib" not in message


def test_an_eager_call_tells_a_real_operator_from_a_typo():
    x = tenon.tensor([1.0])
    for name in ("BiasSplitGelu", "com.microsoft.BiasSplitGelu"):
        assert "contrib operator of ONNX Runtime that Tenon lacks" in refusal(tenon.call, name, [x])
    assert 'did you mean "BiasGelu"' in refusal(tenon.call, "BaisGelu", [x])


def test_a_broken_condition_names_the_inputs_and_spares_the_formula(model):
    program = tenon.load(
        model(
            "(float[B, S] ids, float[B, S] types, float[B, S] mask) => (y) { sum = Add(ids, types) y = Mul(sum, mask) }"
        )
    )
    feeds = {name: np.ones((2, size), np.float32) for name, size in [("ids", 8), ("types", 8), ("mask", 7)]}
    assert refusal(program.run, feeds).splitlines()[2:] == [
        '  inputs "ids" and "types" have size 8 on axis 1',
        '  input "mask" has size 7 on axis 1',
    ]


def test_many_inputs_that_share_a_size_are_counted(model):
    inputs = ", ".join(f"float[N] x{index}" for index in range(5))
    program = tenon.load(model(f"({inputs}) => (y) {{ y = MatMul(x0, w) }}", w=np.ones((3, 1), np.float32)))
    assert refusal(program.run, {f"x{index}": np.ones(2, np.float32) for index in range(5)}).splitlines()[2:] == [
        '  inputs "x0", "x1" and 3 more have size 2 on axis 0',
        "  the model needs N == 3, but N is 2",
    ]
