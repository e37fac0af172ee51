"""Builds a self-contained wheel with meson-python for the Python that runs this, and prints its path."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import licenses
import mesonpy
from libraries import binaries_in, bundle, output_of
from wheels import credit, pack

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the wheel")
    parser.add_argument("--tree", type=Path, required=True, help="the build tree")
    parser.add_argument("--environment", type=Path, required=True, help="the prefix of the toolchain")
    parser.add_argument("--jobs", type=int, required=True)
    arguments = parser.parse_args()
    folder, tree, environment = (path.absolute() for path in (arguments.folder, arguments.tree, arguments.environment))
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(ROOT)
    # Standard output is for the wheel's path alone.
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        settings = {"build-dir": str(tree), "compile-args": f"-j{arguments.jobs}"}
        plain = mesonpy.build_wheel(name, settings)
        output_of(sys.executable, "-m", "wheel", "unpack", "--dest", scratch / "unpacked", scratch / plain)
        (contents,) = (scratch / "unpacked").iterdir()
        (metadata,) = contents.glob("*.dist-info")
        bundled = bundle(binaries_in(contents), environment / "lib", contents / "tenon/lib", private=True)
        credit(bundled, licenses.COMPILED_IN, environment, metadata)
        print(pack(contents, folder), file=result, flush=True)


if __name__ == "__main__":
    main()
