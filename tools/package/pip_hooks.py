"""The build backend that pip calls. It has ./dev set up the pinned toolchain, and run meson-python there."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def last_line_of(*arguments: str) -> str:
    # pip isolates a build through PYTHONPATH, which is not for the toolchain's Python.
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    command = ["bash", str(ROOT / "dev"), *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        # pip shows the last of the output, where a traceback of this file would bury the cause.
        sys.exit(f"{done.stdout}`./dev {arguments[0]}` failed with status {done.returncode}, for the reason above")
    return done.stdout.splitlines()[-1]


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    major, minor = sys.version_info[:2]
    # Otherwise pip would refuse the wheel only after the whole build.
    own, served = sysconfig.get_config_var("SOABI"), f"cpython-{major}{minor}-x86_64-linux-gnu"
    if own != served:
        sys.exit(f"Tenon builds for CPython with a GIL, on Linux x86-64 with glibc, and this Python is {own}")
    wheel = Path(last_line_of("wheel", "--no-cuda", f"{major}.{minor}"))
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    script = "import mesonpy, sys; print(mesonpy.build_sdist(sys.argv[1]))"
    return last_line_of("exec", "python", "-c", script, str(Path(sdist_directory).absolute()))
