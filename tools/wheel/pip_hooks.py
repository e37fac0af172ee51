"""The build backend that pip calls. It has ./dev set up the pinned toolchain, and run meson-python there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def last_line_of(*arguments: str) -> str:
    # pip isolates a build through PYTHONPATH, which is not for the toolchain's Python.
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    command = ["bash", str(ROOT / "dev"), *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.splitlines()[-1]


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    wheel = Path(last_line_of("wheel", f"{sys.version_info.major}.{sys.version_info.minor}"))
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    script = "import mesonpy, sys; print(mesonpy.build_sdist(sys.argv[1]))"
    return last_line_of("exec", "python", "-c", script, str(Path(sdist_directory).absolute()))
