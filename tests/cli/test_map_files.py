"""The commands on a model that takes a map and gives a sequence of them."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

MODEL = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 1]>
main (map(string, float) features) => (seq(map(int64, float)) scores, map(string, float) same) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["word1", "b"]>(features)
    negated = Neg(row)
    scores = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 8]>(negated)
    same = Identity(features)
}"""
FEATURES = {b"b": np.float32(2), b"word1": np.float32(1)}


@pytest.fixture(autouse=True)
def files(tenon):
    tenon.write("m.onnx", onnx.parser.parse_model(MODEL))
    tenon.write("in/input_0.pb", numpy_helper.from_dict(FEATURES))


def test_run_reads_and_writes_protos(tenon):
    tenon("run", "m.onnx", "--inputs", "in", "--outputs", "out", "--format", "pb")
    scores, same = ((tenon.folder / f"out/output_{index}.pb").read_bytes() for index in range(2))
    assert numpy_helper.to_list(onnx.SequenceProto.FromString(scores)) == [{3: -1, 8: -2}]
    assert numpy_helper.to_dict(onnx.MapProto.FromString(same)) == FEATURES
    assert "{3: -1, 8: -2}" in tenon("run", "m.onnx", "--inputs", "in").stdout


def test_an_empty_map_takes_the_type_of_its_input(tenon):
    tenon.write("in/input_0.pb", onnx.MapProto(key_type=onnx.TensorProto.STRING))
    assert "map<string, float32> of 0 keys" in tenon("run", "m.onnx", "--inputs", "in").stdout


def test_a_map_of_other_types_is_refused(tenon):
    tenon.write("in/input_0.pb", numpy_helper.from_dict({b"b": np.float64(2)}))
    assert "got keys of string and values of float64" in tenon.refusal("run", "m.onnx", "--inputs", "in")


def test_verify_compares_by_key(tenon):
    def expect(scores):
        rows = [{key: np.float32(score) for key, score in scores.items()}]
        tenon.write("in/output_0.pb", numpy_helper.from_list(rows))

    tenon.write("in/output_1.pb", numpy_helper.from_dict(FEATURES))
    command = ("verify", "m.onnx", "--inputs", "in", "--expect", "in")
    expect({8: -2, 3: -1})
    tenon(*command)
    expect({8: -2, 3: 1})
    assert "in map 0, 1 of 2 elements differ" in tenon.refusal(*command)
    expect({8: -2, 4: -1})
    assert "the key 4 is missing" in tenon.refusal(*command)


def test_random_feeds_have_maps(tenon):
    tenon("verify", "m.onnx")
    assert tenon.json("bench", "m.onnx", "--seconds", 0.01)["median_ms"] > 0


def test_shapes_names_the_types(tenon):
    assert "sequence<map<int64, float32>>" in tenon("shapes", "m.onnx").stdout
    scores = tenon.json("shapes", "m.onnx")["values"]["scores"]
    assert scores == {"dtype": "float32", "shape": None, "key_dtype": "int64", "sequence": True}
