"""A Program owns its meaning, whatever happens to the files that it came from or is saved to."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tenon

LOOKUP = """(int64[n] i, float b) => (float[n, 8] y) { e = Gather(table, i) p = MatMul(e, w) y = Add(p, b) }"""
ROWS = {"i": [1, 999]}


@pytest.fixture(params=[64, 512], ids=["small", "large"])
def export(request, model):
    """Saves the model over the last one, in place, and gives its path and its answer to ROWS."""

    def save(seed, *, external):
        random = np.random.default_rng(seed)
        table, w = (
            random.integers(9, size=shape).astype("f4") for shape in [(1000, request.param), (request.param, 8)]
        )
        path = model(LOOKUP, table=table, w=w, b=np.array(0, "f4"))
        if external:
            path.with_name("m.data").write_bytes(b"")
            proto = onnx.load(path)
            for weight in proto.graph.initializer:
                onnx.external_data_helper.set_external_data(weight, "m.data")
            onnx.save(proto, path)
        return path, table[ROWS["i"]] @ w

    return save


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("damage", ["overwrite", "truncate"])
def test_nothing_that_happens_to_its_files_changes_a_program(export, external, damage):
    path, answer = export(1, external=external)
    program = tenon.load(path)
    export(2, external=external)
    if damage == "truncate":
        for file in path.parent.iterdir():
            os.truncate(file, 0)
    assert_array_equal(program.run(ROWS | {"b": 1})["y"], answer + 1)
    program.save(path)
    for same in (program, tenon.load(path), pickle.loads(pickle.dumps(program))):
        assert_array_equal(same.run(ROWS)["y"], answer)
    slopes = program.differentiate(["w"]).run(ROWS | {"y.seed": np.ones((2, 8), "f4")})
    assert_array_equal(slopes["y"], answer)


def test_a_pickle_opens_only_with_its_own_external_data(export):
    path, _ = export(1, external=True)
    old = pickle.dumps(tenon.load(path))
    _, answer = export(2, external=True)
    with pytest.raises(tenon.InvalidError, match="external data is not the one"):
        pickle.loads(old)
    assert_array_equal(pickle.loads(pickle.dumps(tenon.load(path))).run(ROWS)["y"], answer)


@pytest.mark.parametrize("maps", [False, True])
def test_a_file_is_mapped_only_on_request(export, maps):
    path, answer = export(1, external=False)
    program = tenon.load(path, config={"map_model_files": maps})
    assert (str(path) in Path("/proc/self/maps").read_text()) == maps
    assert_array_equal(program.run(ROWS)["y"], answer)


def test_a_file_that_is_copied_in_parts_keeps_every_byte(tmp_path):
    table = np.arange(5 << 20, dtype=np.int32)
    table[1 << 20 : 3 << 20] = 0
    graph = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (int32 x) => (int32[N] y) {y = Add(x, w)}'
    )
    graph.graph.initializer.append(onnx.numpy_helper.from_array(table, "w"))
    onnx.save(graph, tmp_path / "dense.onnx")
    subprocess.run(["cp", "--sparse=always", tmp_path / "dense.onnx", tmp_path / "sparse.onnx"], check=True)
    for path in (tmp_path / "dense.onnx", tmp_path / "sparse.onnx"):
        program = tenon.load(path)
        path.write_bytes(b"")
        assert_array_equal(program.run({"x": np.int32(1)})["y"], table + 1)


def test_a_large_file_loads_where_no_copy_can_be_written(export, python):
    path, answer = export(1, external=False)
    script = f"""
        import resource, signal, tenon
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        program = tenon.load("{path}")
        open("{path}", "w").close()
        print(program.run({ROWS})["y"].tolist())
    """
    assert python(script).strip() == str(answer.tolist())


def test_saving_keeps_the_mode_and_new_external_data_gets_it_too(export):
    path, _ = export(1, external=False)
    path.chmod(0o640)
    tenon.load(path).save(path, external_data=True)
    assert {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {
        "m.onnx": 0o640,
        "m.onnx.data": 0o640,
    }
