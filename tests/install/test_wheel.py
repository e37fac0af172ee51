"""The wheel, as pip builds it from the checkout, in a fresh virtual environment somewhere else."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DIGITS = ROOT / "samples/digits/digits.onnx"
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It has the package and what that depends on, and nothing else."""
    folder = tmp_path_factory.mktemp("environment")
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "--disable-pip-version-check"]
    output_of(*pip, "install", "--no-index", "--no-deps", ROOT)
    (packages,) = folder.glob("lib/python*/site-packages")
    for dependency in (np, ml_dtypes):
        (packages / dependency.__name__).symlink_to(Path(dependency.__file__).parent)
    return folder


@pytest.fixture(scope="module")
def package(environment):
    return next(environment.glob("lib/python*/site-packages/tenon"))


def test_it_runs_a_model_from_python_and_from_the_command_line(environment):
    script = """if True:
        import sys, numpy, tenon
        lines = open(sys.argv[2]).read().splitlines()
        drawing = [[letter == "#" for letter in line] for line in lines]
        (chances,) = tenon.load(sys.argv[1]).run({"drawing": [[drawing]]}).values()
        try:
            tenon.ones(2) + tenon.ones(3)
        except tenon.InvalidError:
            print(chances.argmax(), (tenon.ones(1) + 1).item())
    """
    options = {"env": {}, "cwd": environment}
    assert output_of("bin/python", "-c", script, DIGITS, DIGITS.with_name("seven.txt"), **options) == "7 2.0\n"
    output_of("bin/tenon", "verify", DIGITS, **options)
    listing = output_of("bin/python", "-m", "tenon", "plugin", "list", **options)
    assert "cpu-onednn" in listing and "error" not in listing


def test_it_runs_an_onnxruntime_app_both_ways(environment, package, tmp_path):
    (tmp_path / "app.py").write_text(
        """if True:
        import sys, numpy, onnxruntime, tenon.ort
        onnxruntime.register_execution_provider_library("tenon", tenon.ort.provider_library())
        session = onnxruntime.InferenceSession(sys.argv[1], providers=["TenonExecutionProvider"])
        drawing = [[letter == "#" for letter in line] for line in open(sys.argv[2]).read().split()]
        (chances,) = session.run(None, {"drawing": numpy.float32([[drawing]])})
        print(onnxruntime.__name__, session.get_providers()[0], chances.argmax())
        """
    )
    app = tmp_path / "app.py", DIGITS, DIGITS.with_name("seven.txt")
    printed = output_of(environment / "bin/python", "-m", "tenon.ort", *app, env={})
    assert printed == "tenon.ort TenonExecutionProvider 7\n"
    variables = {"PYTHONPATH": str(package.parent), "ORT_DISABLE_TELEMETRY": "1"}
    assert output_of(sys.executable, *app, env=variables) == "onnxruntime TenonExecutionProvider 7\n"


def test_it_shares_no_library_and_no_symbol_with_other_packages(package):
    for binary in [package / "bin/tenon", *package.rglob("*.so*")]:
        for name in output_of("patchelf", "--print-needed", binary).split():
            is_bundled = name.startswith("libtenon_private_") and (package / "lib" / name).exists()
            assert is_bundled or SYSTEM_LIBRARY.match(name), binary
        assert output_of("patchelf", "--print-rpath", binary).startswith("$ORIGIN")
        symbols = output_of(os.environ.get("NM", "nm"), "--dynamic", "--just-symbols", binary).split()
        assert [name for name in symbols if re.match("_ZNSt6locale|_ZN3fmt|dnnl_|__cxa_throw", name)] == [], binary


def test_its_metadata_has_the_version_and_every_licence(environment, package):
    (folder,) = package.parent.glob("tenon_runtime-*.dist-info")
    metadata = importlib.metadata.Distribution.at(folder).metadata
    assert output_of(environment / "bin/tenon", "--version", env={}) == f"tenon {metadata['Version']}\n"
    assert (metadata["Name"], metadata["License-Expression"]) == ("tenon-runtime", "Apache-2.0")
    assert "manylinux_2_28_x86_64" in (folder / "WHEEL").read_text()

    texts = {name: (folder / "licenses" / name).read_text() for name in metadata.get_all("License-File")}
    lines = texts["bundled/LIST"].splitlines()
    libraries = [file.name.replace("tenon_private_", "") for file in package.glob("lib/libtenon_private_*")]
    assert "libstdc++.so.6" in libraries
    for part in (*libraries, "nanobind:", "cli11:", "tomlplusplus:", "nlohmann_json:", "xxhash:"):
        (owner,) = (line.partition(":")[0] for line in lines if part in line)
        own = "".join(text for name, text in texts.items() if name.startswith(f"bundled/{owner}/"))
        assert "copyright" in own.lower(), part
        if part.startswith(("libstdc++", "libgcc")):
            assert "GCC RUNTIME LIBRARY EXCEPTION" in own and "TERMS AND CONDITIONS" in own, part


def test_a_type_checker_sees_its_types(environment, tmp_path):
    (tmp_path / "app.py").write_text(
        "import tenon\n"
        "reveal_type(tenon.load('m.onnx', threads=2).inputs[0].name)\n"
        "reveal_type((tenon.ones(2) + 1).shape)\n"
        "tenon.load('m.onnx', treads=2)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable", environment / "bin/python", "app.py"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout.splitlines()
    name, shape, slip, *_ = lines
    assert name.endswith('"str"') and shape.endswith('"tuple[int, ...]"') and '"treads"' in slip


def test_a_plugin_builds_against_it(environment, package, tmp_path):
    assert (package / "lib/cmake/tenon-sdk/tenon-sdkConfig.cmake").exists()
    source = ROOT / "samples/host_backend"
    variables = os.environ | {"PKG_CONFIG_PATH": str(package / "lib/pkgconfig")}
    output_of("meson", "setup", tmp_path, source, env=variables)
    output_of("ninja", "-C", tmp_path)
    output_of(environment / "bin/tenon", "plugin", "check", tmp_path / "libtenon_leaky.so", env={})


def test_a_new_operator_builds_as_a_wheel_that_is_found_by_name(environment, package, tmp_path):
    tenon = environment / "bin/tenon"
    output_of(tenon, "plugin", "new", "op", "my-ops", "--wheel", cwd=tmp_path)
    (tmp_path / "sdk").mkdir()
    (tmp_path / "sdk/tenon").symlink_to(package)
    options = {"cwd": tmp_path / "my-ops"}
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    # The toolchain's Python has meson-python.
    building = os.environ | {"PYTHONPATH": str(tmp_path / "sdk")}
    output_of(*pip, "wheel", "--no-build-isolation", "--no-deps", ".", env=building, **options)
    (wheel,) = (tmp_path / "my-ops").glob("tenon_my_ops-1.0-*.whl")
    output_of(*pip, "install", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel)
    installed = {"PYTHONPATH": str(tmp_path / "site")}
    assert "SwiGLU" in output_of(tenon, "plan", "model.onnx", "--plugin", "my-ops", env=installed, **options)
