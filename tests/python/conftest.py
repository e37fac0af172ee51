"""The tests of this folder import the package from build/stage/python."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import onnx
import pytest

import tenon


@pytest.fixture
def model(tmp_path):
    """Saves a graph in ONNX's text syntax, and gives its path."""

    def save(text, name="m.onnx", imports='"": 21', **weights):
        proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> main {text}")
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(value, key) for key, value in weights.items())
        onnx.save(proto, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def negate(model):
    return model("(float[N] x) => (float[N] y) { [flip] y = Neg(x) }")


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new interpreter in the test's folder, and gives what it prints."""

    def run(script, *arguments, **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        search = os.pathsep.join([str(Path(tenon.__file__).parents[1]), os.environ.get("PYTHONPATH", str(tmp_path))])
        done = subprocess.run(
            [sys.executable, "script.py", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": search} | variables,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
