"""Writes what users can store into a release's folder, beside its config files. Run it once, with that release.

usage: PYTHONPATH=build/stage/python python tests/compatibility/stored/store.py FOLDER
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

import tenon

#: An absolute path that means the same on every machine.
HERE = Path("/proc/self/cwd")
WEIGHT = np.float32([[1, 2, 3], [4, 5, 6]])


def save_model(name: str, text: str, **weights: np.ndarray) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> main {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, key) for key, value in weights.items())
    onnx.save(model, name)


def things_to_pickle() -> dict[str, object]:
    from_file = tenon.load(HERE / "model.onnx", config=HERE / "every_key.toml")
    model = Path("model.onnx").read_bytes()
    # Keywords are pickled with the folder that their paths are relative to.
    folder = Path.cwd()
    os.chdir("/")
    from_bytes = tenon.load(model, config={"seed": 1}, backends="reference", plugins=["bcq"], dims={"batch": 2})
    runtime = tenon.Runtime(plugins="bcq", threads=1, seed=5)
    os.chdir(folder)
    weight = tenon.tensor(WEIGHT)
    traced = tenon.trace(lambda x: -tenon.ops.Relu(x @ weight), {"x": ("float32", ["n", 2])}, names={"w": weight})
    traced.save("saved.onnx")
    return {
        "program from a file": from_file,
        "program from bytes": from_bytes,
        "traced program": traced,
        "differentiated program": traced.differentiate(["w"]),
        "runtime": runtime,
        "operator": tenon.ops.Neg,
        "dense": tenon.tensor(WEIGHT),
        "variable": tenon.tensor(WEIGHT).requires_grad_(accumulate=True, sparse=True),
        "bfloat16": tenon.tensor(WEIGHT, ml_dtypes.bfloat16),
        "int4": tenon.tensor(WEIGHT).astype(ml_dtypes.int4),
        "strings": tenon.tensor(["é", ""]),
        "csr": weight.to_storage("csr"),
        "row_sparse": weight.to_storage("row_sparse"),
        "components": tenon.sparse.components(weight.to_storage("csr")),
        "errors": [
            kind("text") for kind in (tenon.Error, tenon.InvalidError, tenon.UnsupportedError, tenon.FailedError)
        ],
        "inputs": from_bytes.inputs,
    } | reports(weight)


def reports(weight: tenon.Tensor) -> dict[str, object]:
    with tenon.monitor() as events, tenon.profile() as profile:
        tenon.ops.Neg(weight)
    return {"events": events, "profile": profile}


def main() -> None:
    os.chdir(sys.argv[1])
    nodes = "[product] a = MatMul(x, w) [clip] b = Relu(a) [flip] y = Neg(b)"
    save_model("model.onnx", f"(float[batch, width] x) => (float[batch, 3] y) {{ {nodes} }}", w=WEIGHT)
    save_model("foo.onnx", "(float[N] x) => (float[N] y) { a = Relu(x) y = Mul(a, x) }")
    with tempfile.NamedTemporaryFile("w") as config:
        print('backends = ["foo", "reference"]\nbackend.foo.regions = true', file=config, flush=True)
        command = ["compile", "foo.onnx", "--config", config.name, "--dim", "N=2", "--cache", "cache"]
        subprocess.run([tenon.prefix() / "bin/tenon", *command], check=True)
    Path("objects.pickle").write_bytes(pickle.dumps(things_to_pickle()))


if __name__ == "__main__":
    main()
