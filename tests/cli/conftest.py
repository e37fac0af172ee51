"""Runs the staged `tenon` program in a scratch folder, on models that the onnx package makes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"


class Tenon:
    def __init__(self, folder):
        self.folder = folder
        self.stage = BUILD / "stage"
        self.program = self.stage / "bin/tenon"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("TENON_")}

    def __call__(self, *words, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [self.program, *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, text=True, timeout=120, **options)
        assert done.returncode == status, done.stderr
        return done

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout)

    def refusal(self, *words, status=1, **options):
        """What a command that fails says. It must print no result, and leave no file."""
        before = self.files()
        done = self(*words, status=status, **options)
        assert not done.stdout
        assert self.files() == before
        return done.stderr

    def files(self):
        return sorted(self.folder.rglob("*"))

    def model(self, text, rename=None, **weights):
        """Saves a graph in ONNX's text syntax as m.onnx. `rename` gives names that the syntax cannot spell."""
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> main {text}')
        graph, rename = model.graph, rename or {}
        graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
        for named in (*graph.input, *graph.output, *graph.node):
            named.name = rename.get(named.name, named.name)
        for operands in (each for node in graph.node for each in (node.input, node.output)):
            operands[:] = [rename.get(name, name) for name in operands]
        onnx.save(model, self.folder / "m.onnx")
        return model

    def save(self, folder, **arrays):
        (self.folder / folder).mkdir(exist_ok=True)
        for name, array in arrays.items():
            np.save(self.folder / folder / f"{name}.npy", array)

    def write(self, name, contents):
        file = self.folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(contents.encode() if isinstance(contents, str) else contents.SerializeToString())

    def load(self, name):
        return np.load(self.folder / name)


@pytest.fixture
def tenon(tmp_path):
    return Tenon(tmp_path)


@pytest.fixture
def negate(tenon):
    """m.onnx negates x, and the folder `in` feeds it [1, 2]."""
    tenon.model("(float[N] x) => (float[N] y) { [flip] y = Neg(x) }")
    tenon.save("in", x=np.float32([1, 2]))


@pytest.fixture
def faulty(tenon):
    """The backend `faulty` can be found by name."""
    tenon.environment["TENON_PLUGIN_PATH"] = str(BUILD / "staged/tests/cli")
