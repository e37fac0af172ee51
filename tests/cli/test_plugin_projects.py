"""Builds the samples and new plugin projects against the install with the system's compilers, and runs them."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
COMPILERS = {"gcc": "g++", "clang": "clang++"}
X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(3, 8)
SWIGLU = X[:, :4] / (1 + np.exp(-X[:, :4])) * X[:, 4:]


def system_tool(name):
    return shutil.which(name, path=os.defpath) or pytest.skip(f"the system has no {name}")


def build(tenon, project, compiler, *options):
    """The stripped library, which must export the entry point alone."""
    environment = {"PATH": os.environ["PATH"], "CC": system_tool(compiler), "CXX": system_tool(COMPILERS[compiler])}
    tree = tenon.folder / "build"
    packages = tenon.stage / "lib/pkgconfig"
    strict = ["--warnlevel", "3", "--werror"]
    subprocess.run(
        ["meson", "setup", tree, project, "--pkg-config-path", packages, *strict, *options], env=environment, check=True
    )
    subprocess.run(["meson", "compile", "-C", tree], env=environment, check=True)
    (library,) = tree.glob("*.so")
    subprocess.run([system_tool("strip"), library], check=True)
    symbols = subprocess.check_output([system_tool("nm"), "--dynamic", "--defined-only", library], text=True)
    assert symbols.split()[2::3] == ["tenon_plugin_entry"]
    return library


def passed_checks(tenon, plugin):
    return [row["name"] for row in tenon.json("plugin", "check", plugin)["checks"] if row["verdict"] == "passed"]


def result(tenon, model, *options):
    tenon.save("in", x=X)
    tenon("run", model, "--inputs", "in", "--outputs", "out", *options)
    return tenon.load("out/y.npy")


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_new_operator_builds_and_runs_its_model(tenon, compiler):
    tenon("plugin", "new", "op", "my_ops", "project")
    library = build(tenon, tenon.folder / "project", compiler)
    assert library.name == "libtenon_my_ops.so"
    np.testing.assert_allclose(result(tenon, "project/model.onnx", "--plugin", library), SWIGLU, rtol=1e-5)
    assert tenon.json("shapes", "project/model.onnx", "--plugin", library)["values"]["y"]["shape"] == ["batch", 4]
    assert "SwiGLU" in passed_checks(tenon, library)
    assert "example.my_ops" in tenon.refusal("shapes", "project/model.onnx")


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_new_backend_builds_and_runs_its_model(tenon, compiler):
    tenon("plugin", "new", "backend", "my-chip")
    tenon.environment["TENON_PLUGIN_PATH"] = str(build(tenon, tenon.folder / "my-chip", compiler).parent)
    y = result(tenon, "my-chip/model.onnx", "--backends", "my-chip")
    np.testing.assert_allclose(y, np.where(X < 0, 0.01 * X, X), rtol=1e-6)
    assert "LeakyRelu" in passed_checks(tenon, "my-chip")


@pytest.mark.parametrize(
    ("template", "compiler", "step"), [("device", "gcc", "LeakyRelu"), ("compiler", "clang", "Region")]
)
def test_a_backend_template_builds_and_passes_the_kit(tenon, template, compiler, step):
    tenon("plugin", "new", "backend", "my-chip", "--template", template)
    library = build(tenon, tenon.folder / "my-chip", compiler, "--buildtype=plain")
    y = result(tenon, "my-chip/model.onnx", "--backends", library)
    np.testing.assert_allclose(y, np.where(X < 0, 0.01 * X, X), rtol=1e-6)
    assert step in [row["op"] for row in tenon.json("plan", "my-chip/model.onnx", "--backends", library)["steps"]]
    assert "LeakyRelu" in passed_checks(tenon, library)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_operator_in_c_builds_outside_the_tree(tenon, compiler):
    tenon("plugin", "new", "op", "swiglu")
    library = build(tenon, ROOT / "samples/custom_op_c", compiler)
    np.testing.assert_allclose(result(tenon, "swiglu/model.onnx", "--plugin", library), SWIGLU, rtol=1e-5)


def test_the_vendor_backend_builds_outside_the_tree(tenon):
    # One unit with no optimisation takes a fraction of the time.
    quick = ["--buildtype=plain", "--unity=on", "-Dunity_size=99"]
    library = build(tenon, ROOT / "samples/vendor_backend", "gcc", *quick)
    tenon.model("(float[3, 8] x) => (float[3, 8] y) { y = Relu(x) }")
    np.testing.assert_array_equal(result(tenon, "m.onnx", "--backends", library), np.maximum(X, 0))


@pytest.mark.parametrize(
    ("kind", "source", "most_lines"), [("op", "custom_op_cpp/swiglu.cpp", 40), ("backend", "host_backend/leaky.c", 100)]
)
def test_a_new_project_is_a_short_sample(tenon, kind, source, most_lines):
    sample = ROOT / "samples" / source
    tenon("plugin", "new", kind, sample.stem, "project")
    for file in (sample, sample.with_name("meson.build")):
        assert (tenon.folder / "project" / file.name).read_text() == file.read_text()
    assert len(sample.read_text().splitlines()) <= most_lines


def test_a_project_that_cannot_be_written_leaves_nothing(tenon):
    tenon.write("taken/notes.txt", "mine")
    assert "taken already exists" in tenon.refusal("plugin", "new", "op", "taken")
    assert "notes.txt" in tenon.refusal("plugin", "new", "op", "fine", "taken/notes.txt/inside")
    assert "letters, digits" in tenon.refusal("plugin", "new", "op", "../up", status=2)
    assert "only with backend" in tenon.refusal("plugin", "new", "op", "fine", "--template", "device", status=2)
    assert "op|backend" in tenon.refusal("plugin", "new", "kernel", "fine", status=2)
