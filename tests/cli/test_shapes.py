"""`tenon shapes`."""

import shutil

import numpy as np
import onnx

JOIN = """(float[batch, seq] x, float[?] free) => (float[?, ?] y, int64[?, ?] places) {
    twice = Concat <axis = 1> (x, x)
    y = Pad(twice, pads)
    places = NonZero(free)
}"""


def test_sizes_are_numbers_expressions_or_null(tenon):
    tenon.model(JOIN, pads=np.int64([0, 0, 0, 1]))
    values = tenon.json("shapes", "m.onnx")["values"]
    assert set(values) == {"x", "free", "pads", "twice", "y", "places"}
    assert values["y"] == {"dtype": "float32", "shape": ["batch", "2*seq + 1"]}
    assert values["free"]["shape"] == [None]
    assert values["places"] == {"dtype": "int64", "shape": [1, None]}
    assert tenon.json("shapes", "m.onnx", "--dim", "seq=4")["values"]["y"]["shape"] == ["batch", 9]


def test_it_needs_no_backend_and_the_install_can_move(tenon, negate):
    shutil.copytree(tenon.stage, tenon.folder / "moved", symlinks=True, ignore=shutil.ignore_patterns("libtenon_*.so"))
    tenon.program = tenon.folder / "moved/bin/tenon"
    assert tenon.json("shapes", "m.onnx")["values"]["y"]["shape"] == ["N"]
    assert "no plugin is named" in tenon.refusal("run", "m.onnx", "--inputs", "in")


def test_conditions_and_aliases_are_printed(tenon):
    model = tenon.model("(float[N, M] x) => (y) { [head] y = MatMul(x, w) }", w=np.zeros((768, 2), np.float32))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past + seq"
    onnx.save(model, tenon.folder / "m.onnx")
    answer = tenon.json("shapes", "m.onnx")
    alias = answer["values"]["y"]["shape"][0]
    assert alias.isidentifier()
    assert answer["aliases"] == {alias: "past + seq"}
    assert answer["conditions"] == [{"condition": "M == 768", "source": 'node "head" (MatMul)'}]
    text = tenon("shapes", "m.onnx").stdout
    assert all(words in text for words in ("M == 768", '"head"', '"past + seq"', f"float32[{alias}, 2]"))


def test_what_the_sizes_assume_is_printed(tenon):
    tenon.model("(float[A, B] x, float[C, D] like) => (y) { target = Shape(like) y = Reshape(x, target) }")
    assert tenon.json("shapes", "m.onnx")["assumptions"] == ["C >= 1", "D >= 1"]
    assert "C >= 1" in tenon("shapes", "m.onnx").stdout


def test_a_fault_names_the_file_and_the_node(tenon):
    tenon.model("(float[2] a, float[3] b) => (y) { [join] y = Add(a, b) }")
    assert 'm.onnx: node "join" (Add)' in tenon.refusal("shapes", "m.onnx")


def test_names_stay_text(tenon):
    name = 'a"\\\n\x1b[31m\u202e'
    tenon.model("(float[2] x) => (float[3] y) { y = Neg(x) }", {"y": name})
    assert name in tenon.json("shapes", "m.onnx")["values"]
    for command in ("shapes", "plan", "verify"):
        done = tenon(command, "m.onnx")
        assert not {"\x1b", "\u202e"} & set(done.stdout + done.stderr)
