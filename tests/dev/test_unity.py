"""A unity build through the launcher gives the program that a plain build would."""

import os
import shlex
import subprocess
from pathlib import Path

LAUNCHER = Path(__file__).resolve().parents[2] / "tools/dev/unity.py"
SOURCES = {
    "a.cpp": "static int own = 1;\nint a() { return own; }\n",
    "b.cpp": '#include "b.hpp"\nstatic int own = value;\nint b() { return own; }\n',
    "main.cpp": "int a(); int b(); int c();\nint main() { return a() + b() + c(); }\n",
    "inner/c.cpp": "static int own = 100;\nint c() { return own; }\n",
}


def test_names_may_clash_and_changes_and_faults_are_seen(tmp_path):
    (tmp_path / "inner").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "meson.build").write_text(f"project('sum', 'cpp')\nexecutable('sum', {list(SOURCES)})\n")
    environment = os.environ | {"CXX": shlex.join([str(LAUNCHER), shlex.split(os.environ["CXX"])[-1]])}
    subprocess.run(["meson", "setup", "build", "--unity=on"], cwd=tmp_path, env=environment, check=True)

    def build_with(header):
        (tmp_path / "b.hpp").write_text(header)
        return subprocess.run(["ninja", "-C", tmp_path / "build"], capture_output=True, text=True, check=False)

    for value in (10, 20):
        assert build_with(f"constexpr int value = {value};\n").returncode == 0
        assert subprocess.run(tmp_path / "build/sum", check=False).returncode == 101 + value
    assert "no work to do" in subprocess.check_output(["ninja", "-C", tmp_path / "build"], text=True)
    broken = build_with("")
    assert broken.returncode != 0
    assert "b.cpp:2:" in broken.stdout
