"""Runs a Python program with Tenon in place of ONNX Runtime, in the Python processes that it starts too."""

import os
import runpy
import sys
from pathlib import Path

from . import install

USAGE = "usage: python -m tenon.ort (SCRIPT | -m MODULE) [ARGUMENTS]"


def _cover_children() -> None:
    startup = str(Path(__file__).with_name("_startup"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))


def main() -> None:
    install()
    _cover_children()
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(f"{USAGE}\n\n{__doc__}")
        case ["-m", module, *arguments]:
            sys.argv = [module, *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"tenon.ort: there is no file {script}")
            del sys.argv[0]
            # Python put the current folder first, for this module, and would have put the script's there.
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(script).resolve().parent)
            runpy.run_path(script, run_name="__main__")
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
