"""`pip install git+file://...` with only the README's prerequisites.

It installs a toolchain and builds from cold, so it runs only when TENON_TEST_PYTHON names the Python to install for.
It takes the last commit, and not the working tree.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD_TOOL = re.compile(
    r"(.*-)?(cc|c\+\+|gcc|g\+\+|cpp|clang.*|ld|as|ar|nm|strip|readelf|g?make|cmake|ninja|meson|ccache|patchelf|protoc"
    r"|pkg-?conf(ig)?|python.*|pip.*)([-.].*)?"
)
#: What tells the package managers where to go and whom to trust, and ccache where its cache is.
KEPT_VARIABLE = re.compile(r"HOME|TENON_JOBS|(PIP|MAMBA|SSL|CCACHE)_.*|CONDARC|.*_CA_BUNDLE|(?i:.*_proxy)")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def bare_path(folder):
    """The system's commands, less every compiler, build tool and Python, with Git and a package manager."""
    folder.mkdir()
    commands = {file.name: file for file in Path("/usr/bin").iterdir() if not BUILD_TOOL.fullmatch(file.name)}
    commands |= {name: shutil.which(name) for name in ("git", "micromamba", "mamba", "conda") if shutil.which(name)}
    for name, file in commands.items():
        (folder / name).symlink_to(file)
    return str(folder)


@pytest.mark.skipif("TENON_TEST_PYTHON" not in os.environ, reason="a cold build; set TENON_TEST_PYTHON to run it")
def test_pip_installs_from_git_with_no_toolchain_at_hand(tmp_path):
    variables = {name: value for name, value in os.environ.items() if KEPT_VARIABLE.fullmatch(name)}
    options = {"env": variables | {"PATH": bare_path(tmp_path / "commands")}, "cwd": tmp_path}
    output_of(os.environ["TENON_TEST_PYTHON"], "-m", "venv", "venv", **options)
    output_of("venv/bin/pip", "install", "--no-cache-dir", "--log", "pip.log", f"git+file://{ROOT}", **options)

    # By now pip has removed its clone, and the toolchain in it.
    for name in ("digits.onnx", "seven.txt"):
        shutil.copy(ROOT / "samples/digits" / name, tmp_path)
    script = """if True:
        import numpy, tenon
        lines = open("seven.txt").read().splitlines()
        drawing = numpy.float32([[[[letter == "#" for letter in line] for line in lines]]])
        numpy.save("drawing.npy", drawing)
        print(tenon.load("digits.onnx").run({"drawing": drawing})["chances"].argmax())
    """
    options["env"] = {}
    assert output_of("venv/bin/python", "-c", script, **options) == "7\n"
    summary = output_of("venv/bin/tenon", "run", "digits.onnx", "--input", "drawing=drawing.npy", **options)
    assert "chances  float32[1, 10]" in summary
