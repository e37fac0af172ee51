"""Maps are dicts, and sequences of them are lists of dicts."""

import pickle

import numpy as np
import onnx
import pytest

import tenon
import tenon.backend

IMPORTS = '"": 21, "ai.onnx.ml": 1'
SCORES = """(map(string, float) features) => (seq(map(string, float)) scores) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(features)
    rows = Concat<axis = 0>(row, row)
    scores = ai.onnx.ml.ZipMap<classlabels_strings = ["yes", "no"]>(rows)
}"""


@pytest.fixture
def scorer(model):
    return tenon.load(model(SCORES, imports=IMPORTS))


def test_dicts_go_in_and_come_out(scorer):
    scores = scorer.run({"features": {"b": np.float32(0.5), "a": 2, "unknown": 7.0}})["scores"]
    assert [list(row.items()) for row in scores] == [[("no", 0.5), ("yes", 2.0)]] * 2
    assert type(scores[0]["no"]) is float
    assert scores[0] is not scores[1]
    assert scorer.run({"features": {}})["scores"][0] == {"no": 0, "yes": 0}


def test_infos_tell_the_types(scorer):
    described = [(info.key_dtype, info.dtype, info.is_sequence, info.shape) for info in scorer.inputs + scorer.outputs]
    assert described == [(object, np.float32, False, None), (object, np.float32, True, None)]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("map(int64, double)", {3: 0.1, -(2**62): 1e300}),
        ("map(string, string)", {"é": "", "": "text"}),
        ("seq(map(string, int64))", [{"a": 2**62 + 1}, {}, {"b": 1, "c": 2}]),
        ("seq(map(int64, float))", []),
        ("optional(map(int64, float))", None),
    ],
)
def test_every_kind_survives_a_run_and_an_export(model, kind, value):
    program = tenon.load(model(f"({kind} x) => (y) {{ y = Identity(x) }}"))
    assert program.run({"x": value}) == {"y": value}
    assert tenon.load(program.to_bytes()).outputs == program.outputs


def test_a_saved_model_is_valid(scorer):
    onnx.checker.check_model(scorer.to_bytes(), full_check=True)
    copy = pickle.loads(pickle.dumps(tenon.load(scorer.to_bytes())))
    assert copy.run({"features": {"a": 1}})["scores"][1] == {"no": 0, "yes": 1}


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("map(string, float)", {1: 1.0}, "a key of the map must be string, got 1"),
        ("map(int64, float)", {"1": 1.0}, "a key of the map must be int64, got '1'"),
        ("map(int64, float)", {2**70: 1.0}, "a key of the map must be int64"),
        ("map(int64, float)", {1: "2"}, "a value of the map must be float32"),
        ("map(int64, int64)", {1: np.float32(2.5)}, "a value of the map must be int64"),
        ("map(string, float)", {"a": 1.0, b"a": 2.0}, "a is there twice"),
        ("map(int64, float)", np.zeros(2), "a map must be a dict, got ndarray"),
        ("seq(map(int64, float))", {1: 1.0}, "must be sequence<map<int64, float32>>, got a map"),
    ],
)
def test_bad_feeds_are_refused(model, kind, value, message):
    program = tenon.load(model(f"({kind} x) => (y) {{ y = Identity(x) }}"))
    with pytest.raises((tenon.InvalidError, TypeError), match=f'input "x".*{message}'):
        program.run({"x": value})


def test_eager_calls_point_to_run(model):
    text = "(float[N, 1] x) => (z) { z = ai.onnx.ml.ZipMap<classlabels_int64s = [4]>(x) }"
    program = tenon.load(model(text, imports=IMPORTS))
    with pytest.raises(tenon.UnsupportedError, match="`run` can"):
        program(tenon.zeros((1, 1)))
    with pytest.raises(tenon.UnsupportedError, match="`run` can"):
        tenon.trace(program, {"x": tenon.zeros((1, 1))})


def test_the_onnx_backend_takes_dicts():
    node = onnx.helper.make_node("DictVectorizer", ["x"], ["y"], domain="ai.onnx.ml", int64_vocabulary=[5, 6])
    assert tenon.backend.run_node(node, [{6: 1.5}])[0].tolist() == [[0, 1.5]]
