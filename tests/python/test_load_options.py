"""A model's metadata and declared shapes, and weights that come from the caller."""

import dataclasses
import pickle

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tenon

W = np.arange(2048, dtype=np.float32)
ZERO = {"x": np.float32(0)}


@pytest.fixture
def adder(model):
    return model("(float x) => (float[2048] y) { y = Add(x, w) }", w=W)


def with_external_weights(path, location):
    proto = onnx.load(path)
    weights = proto.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weights, location, offset=4, length=W.nbytes)
    weights.ClearField("raw_data")
    return proto.SerializeToString()


def test_metadata_is_read_and_outlasts_saving_and_pickling(negate, tmp_path):
    proto = onnx.load(negate)
    fields = {"producer_name": "maker", "producer_version": "2.1", "domain": "org.example", "model_version": 2**40}
    fields |= {"doc_string": "Negates.\nÇa va."}
    for name, value in fields.items():
        setattr(proto, name, value)
    proto.graph.doc_string = "One node."
    properties = {"character": "a\nb\0c", "": "no key", "empty": ""}
    onnx.helper.set_model_props(proto, properties)
    expected = tenon.Metadata(**fields, graph_name="main", graph_doc_string="One node.", properties=properties)

    program = tenon.load(proto)
    assert program.metadata == expected
    assert pickle.loads(pickle.dumps(program)).metadata == expected
    program.save(tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    assert {name: getattr(saved, name) for name in fields} == fields
    assert (saved.graph.name, saved.graph.doc_string) == ("main", "One node.")
    assert {entry.key: entry.value for entry in saved.metadata_props} == properties
    assert dataclasses.astuple(tenon.load(negate).metadata) == ("", "", "", 0, "", "main", "", {})


def test_declared_shapes_and_defaults_are_the_files_own(model):
    proto = onnx.load(model("(float[n, ?] x, float[1] b) => (float[rows, 7] y) { y = Add(x, b) }", b=np.float32([4])))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "?"
    program = tenon.load(proto)
    assert [info.declared_shape for info in program.inputs + program.outputs] == [("past + 1", None), (1,), ("?", 7)]
    program.default_value("b")[0] = 9
    assert program.default_value("b").tolist() == [4]
    with pytest.raises(tenon.InvalidError, match='input "x" has no default'):
        program.default_value("x")


@pytest.mark.parametrize("kind", [bytes, bytearray, lambda data: np.frombuffer(data, np.float32).copy()])
def test_external_data_comes_from_buffers_that_may_change_afterwards(adder, kind):
    buffer = kind(bytes(4) + W.tobytes())
    program = tenon.load(with_external_weights(adder, "./data\\w.bin"), external_data={"data/w.bin": buffer})
    if not isinstance(buffer, bytes):
        memoryview(buffer).cast("B")[:] = bytes(W.nbytes + 4)
    del buffer
    assert_array_equal(program.run(ZERO)["y"], W)


def test_external_data_comes_from_the_named_folder_alone(adder, tmp_path, monkeypatch):
    folder = tmp_path / "weights"
    folder.mkdir()
    (folder / "w.bin").write_bytes(bytes(4) + W.tobytes())
    (tmp_path / "w.bin").write_bytes(bytes(4 + W.nbytes))
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")
    (tmp_path / "beside.onnx").write_bytes(with_external_weights(adder, "w.bin"))
    monkeypatch.chdir(tmp_path)
    for source in (with_external_weights(adder, "w.bin"), tmp_path / "beside.onnx"):
        program = tenon.load(source, external_data=folder)
        assert_array_equal(program.run(ZERO)["y"], W)
        assert_array_equal(pickle.loads(pickle.dumps(program)).run(ZERO)["y"], W)

    for location, given, message in [
        ("w.bin", None, "must be given the folder or the buffers"),
        ("w.bin", {"other.bin": b""}, "no buffer of that name"),
        ("w.bin", {"w.bin": W.tobytes()}, "truncated: it has 8192 bytes, and the tensor needs 8192 from offset 4"),
        ("w.bin", {"w.bin": b"", "./w.bin": b""}, 'two buffers of external data are named "w.bin"'),
        ("../w.bin", folder, "leaves the folder of external data"),
        (str(tmp_path / "w.bin"), folder, "leaves the folder of external data"),
        ("link.bin", folder, "outside the folder of external data"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            tenon.load(with_external_weights(adder, location), external_data=given)


def test_initializers_are_replaced_by_copies_of_the_same_type_and_shape(adder):
    for source in (adder, with_external_weights(adder, "absent.bin")):
        given = -W
        program = tenon.load(source, initializers={"w": given})
        given[:] = 0
        assert_array_equal(pickle.loads(pickle.dumps(program)).run(ZERO)["y"], -W)
    with pytest.raises(tenon.InvalidError, match=r"it is float32\[2048\], but the tensor given for it is float32\[2\]"):
        tenon.load(adder, initializers={"w": W[:2]})
    with pytest.raises(tenon.InvalidError, match='no dense initializer named "W"; did you mean "w"'):
        tenon.load(adder, initializers={"W": W})
