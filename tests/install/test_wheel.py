"""The wheel, as pip builds it from the checkout, in a fresh virtual environment somewhere else."""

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


def test_it_shares_no_library_and_no_symbol_with_other_packages(package):
    for binary in [package / "bin/tenon", *package.rglob("*.so*")]:
        for name in output_of("patchelf", "--print-needed", binary).split():
            is_bundled = name.startswith("libtenon_private_") and (package / "lib" / name).exists()
            assert is_bundled or SYSTEM_LIBRARY.match(name), binary
        assert output_of("patchelf", "--print-rpath", binary).startswith("$ORIGIN")
        symbols = output_of(os.environ.get("NM", "nm"), "--dynamic", "--just-symbols", binary).split()
        assert [name for name in symbols if re.match("_ZNSt6locale|_ZN3fmt|dnnl_|__cxa_throw", name)] == [], binary


def test_it_is_typed_and_a_plugin_builds_against_it(environment, package, tmp_path):
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    assert (package / "lib/cmake/tenon-sdk/tenon-sdkConfig.cmake").exists()
    source = ROOT / "samples/host_backend"
    variables = os.environ | {"PKG_CONFIG_PATH": str(package / "lib/pkgconfig")}
    output_of("meson", "setup", tmp_path, source, env=variables)
    output_of("ninja", "-C", tmp_path)
    output_of(environment / "bin/tenon", "plugin", "check", tmp_path / "libtenon_leaky.so", env={})
