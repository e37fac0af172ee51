"""The sample that makes a backend of OpenVINO."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx.reference
import pytest

ROOT = Path(__file__).resolve().parents[2]
PLUGIN = ROOT / "build/staged/samples/libtenon_openvino.so"
ENCODER = """(int64[N, L] ids) => (float[N, L, 8] y) <int64[2] heads = {2, 4}> {
  x = Gather(table, ids)
  q = MatMul(x, weight)
  sizes = Shape(ids)
  target = Concat<axis = 0>(sizes, heads)
  split = Reshape(q, target)
  chances = Softmax(split)
  like = Shape(x)
  joined = Reshape(chances, like)
  sum = Add(x, joined)
  y = LayerNormalization(sum, scale)
}"""

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="the toolchain has no OpenVINO")


def test_it_has_at_most_100_lines():
    assert len((ROOT / "samples/openvino_backend/openvino.cpp").read_text().splitlines()) <= 100


def test_one_region_and_one_blob_serve_all_sizes_in_float32(tenon):
    random = np.random.default_rng(0)
    shapes = {"table": (50, 8), "weight": (8, 8), "scale": (8,)}
    model = tenon.model(ENCODER, **{name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()})
    options = ["--backends", PLUGIN, "--cache", "cache"]
    for shape in [(1, 3), (4, 9)]:
        ids = random.integers(0, 50, shape)
        tenon.save("in", ids=ids)
        tenon("run", "m.onnx", "--inputs", "in", "--outputs", "out", *options)
        (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, {"ids": ids})
        np.testing.assert_allclose(tenon.load("out/y.npy"), expected, 1e-4, 1e-5)
    assert [step["op"] for step in tenon.json("plan", "m.onnx", "--inputs", "in", *options)["steps"]] == ["Region"]
    assert len(list((tenon.folder / "cache").iterdir())) == 1


@pytest.mark.parametrize(
    ("node", "number", "words"), [("Gather(table, ids)", 3, "out of range"), ("Cast<to = 1>(ids)", 2**40, "too large")]
)
def test_an_integer_that_openvino_would_misread_is_refused(tenon, node, number, words):
    tenon.model(f"(int64[N] ids) => (float[N] y) {{ y = {node} }}", table=np.float32([1, 2, 3]))
    tenon.save("in", ids=np.int64([1, number]))
    assert words in tenon.refusal("run", "m.onnx", "--inputs", "in", "--outputs", "out", "--backends", PLUGIN)


def test_it_passes_the_kit(tenon):
    command = [tenon.program, "plugin", "check", PLUGIN, "--threads", "1", "--json", "--save", tenon.folder]
    done = subprocess.run(command, env=tenon.environment, capture_output=True, text=True, timeout=1200, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {"Conv", "Softmax"} <= {
        row["name"] for row in json.loads(done.stdout)["checks"] if row["verdict"] == "passed"
    }
