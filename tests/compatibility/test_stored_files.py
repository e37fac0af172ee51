"""What release 1.0 wrote or read must open for good. The files of stored/1.0 are never written again."""

import pickle
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tenon

WEIGHT = [[1, 2, 3], [4, 5, 6]]
X, Y = [[1, 0], [0, -1]], [[-1, -2, -3], [0, 0, 0]]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    """The pickles name their files as /proc/self/cwd/NAME."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/1.0", tmp_path / "stored"))


@pytest.fixture
def stored():
    return pickle.loads(Path("objects.pickle").read_bytes())


def check_every_key_holds(program):
    assert program.run({"x": X})["y"].tolist() == Y
    steps = [(step["nodes"], step["backend"]) for step in program.plan({"x": X})["steps"]]
    assert steps == [(["product"], "cpu-onednn"), (["clip"], "reference"), (["flip"], "reference")]
    assert "example.bcq.BCQGather" in program.runtime.operators()
    with pytest.raises(tenon.InvalidError, match="batch"):
        program.run({"x": X * 3})
    with pytest.raises(tenon.Error, match=r"limits\.memory_bytes"):
        tenon.ones(2**29, runtime=program.runtime) + 1


def test_a_config_file_with_every_key_loads():
    check_every_key_holds(tenon.load("model.onnx", config="every_key.toml"))


def test_a_program_pickled_as_a_path_keeps_its_config(stored):
    check_every_key_holds(stored["program from a file"])


def test_programs_pickled_as_bytes_run(stored):
    program = stored["program from bytes"]
    assert program.run({"x": X})["y"].tolist() == Y
    assert program.inputs[0].shape == (2, 2)
    assert {step["backend"] for step in program.plan()["steps"]} == {"reference"}
    assert stored["traced program"].run({"x": X})["output"].tolist() == Y
    slopes = stored["differentiated program"].run({"x": X, "output.seed": np.ones((2, 3), np.float32)})
    assert slopes["w.grad"].tolist() == [[-1, -1, -1], [0, 0, 0]]


def test_a_saved_program_loads():
    assert tenon.load("saved.onnx").run({"x": X})["output"].tolist() == Y


@pytest.mark.parametrize(
    ("name", "dtype", "storage"),
    [
        ("dense", np.float32, "dense"),
        ("bfloat16", ml_dtypes.bfloat16, "dense"),
        ("int4", ml_dtypes.int4, "dense"),
        ("csr", np.float32, "csr"),
        ("row_sparse", np.float32, "row_sparse"),
    ],
)
def test_a_pickled_tensor_keeps_its_elements(stored, name, dtype, storage):
    tensor = stored[name]
    assert (tensor.tolist(), tensor.dtype, tensor.storage, tensor.requires_grad) == (WEIGHT, dtype, storage, False)


def test_a_pickled_variable_keeps_its_kind_of_gradient(stored):
    table = stored["variable"]
    for _ in range(2):
        with tenon.record():
            total = tenon.ops.Gather(table, [1]).sum()
        total.backward()
    assert (table.tolist(), table.grad.storage, table.grad.tolist()) == (WEIGHT, "row_sparse", [[0] * 3, [2] * 3])


def test_the_other_pickles_open(stored):
    assert "example.bcq.BCQGather" in stored["runtime"].operators()
    assert stored["operator"]([1.0]).tolist() == [-1]
    assert stored["strings"].tolist() == ["é", ""]
    assert stored["components"].offsets.tolist() == [0, 3, 6]
    kinds = (tenon.Error, tenon.InvalidError, tenon.UnsupportedError, tenon.FailedError)
    assert [(type(error), str(error)) for error in stored["errors"]] == [(kind, "text") for kind in kinds]
    assert stored["inputs"] == stored["program from bytes"].inputs
    assert [(event.op, event.inputs[0].tolist()) for event in stored["events"]] == [("Neg", WEIGHT)]
    assert [(entry.op, entry.runs) for entry in stored["profile"].by_node] == [("Neg", 1)]


@pytest.mark.parametrize("state", [{"format": 99, "kind": "program"}, {"format": 1, "kind": "novelty"}])
def test_a_later_releases_pickle_is_refused(state):
    with pytest.raises(tenon.UnsupportedError, match=f"a later release of Tenon pickled this {state['kind']}"):
        tenon._pickles.restore(state)


def test_a_compile_cache_serves_a_backend_with_no_compiler():
    program = tenon.load("foo.onnx", config="foo.toml")
    assert [step["op"] for step in program.plan()["steps"]] == ["Copy", "Region", "Copy"]
    assert program.run({"x": [3, -2]})["y"].tolist() == [9, 0]
