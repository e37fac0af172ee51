"""`tenon compile` fills a cache with no device, and a runtime with no compiler runs from it."""

import numpy as np


def test_a_cache_compiled_with_no_device_serves_a_runtime_with_no_compiler(tenon):
    tenon.model("(float[N] x) => (float[N] y) { a = Relu(x) y = Mul(a, x) }")
    tenon.save("in", x=np.float32([3, -2]))
    common = 'backends = ["foo", "reference"]\n[backend.foo]\nregions = true\n'
    tenon.write("build.toml", common + "attached = false")
    tenon.write("ship.toml", common + "compiler = false")
    assert "no device" in tenon.refusal("run", "m.onnx", "--inputs", "in", "--config", "build.toml")
    assert "1 blob" in tenon("compile", "m.onnx", "--dim", "N=2", "--config", "build.toml", "--cache", "cache").stdout

    shipped = ["m.onnx", "--inputs", "in", "--config", "ship.toml", "--cache", "cache"]
    before = tenon.files()
    assert [step["op"] for step in tenon.json("plan", *shipped)["steps"]] == ["Copy", "Region", "Copy"]
    assert tenon.files() == before
    tenon("run", *shipped, "--outputs", "out")
    np.testing.assert_array_equal(tenon.load("out/y.npy"), [9, 0])


def test_compiling_needs_a_cache_and_says_when_there_is_nothing_to_compile(tenon, negate):
    assert "--cache" in tenon.refusal("compile", "m.onnx", status=2)
    assert "none of these backends compiles" in tenon("compile", "m.onnx", "--cache", "cache").stderr
