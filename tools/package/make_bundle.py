"""Packs the install, the device tests and the check script into an archive for a machine with a GPU."""

import argparse
import fnmatch
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from libraries import bundle

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = (*ROOT.glob("tools/bundle/*.py"), ROOT / "benchmarks/architectures.py", ROOT / "benchmarks/feeds.py")
#: With the sources, it then fits in 64 MiB.
MOST_BYTES = 56 << 20


def assemble(folder: Path, stage: Path, tests: Path, libraries: Path, wheel: Path | None) -> None:
    shutil.copytree(stage, folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    if wheel is not None:
        # The package's other files are the same for every Python.
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "python", fnmatch.filter(archive.namelist(), "tenon/_native.*.so"))
    shutil.copy2(tests, folder / "bin")
    # A test program looks for backends and plugins where a build tree has them.
    (folder / "backends").symlink_to("lib/tenon")
    for script in SCRIPTS:
        shutil.copy2(script, folder)
    # NVIDIA's libraries are not in that folder, and so stay out.
    bundle([folder / "bin" / tests.name], libraries, folder / "lib", private=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.xz file to write")
    parser.add_argument("--stage", type=Path, required=True, help="the prefix of the install")
    parser.add_argument("--tests", type=Path, required=True, help="the CUDA backend's test program")
    parser.add_argument("--libraries", type=Path, required=True, help="the folder of the libraries to bundle")
    parser.add_argument("--wheel", type=Path, help="the wheel for a further version of Python")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.archive.parent) as scratch:
        folder, packed = Path(scratch, "tenon-bundle"), Path(scratch, "archive")
        assemble(folder, arguments.stage, arguments.tests, arguments.libraries, arguments.wheel)
        with tarfile.open(packed, "w:xz", preset=1) as archive:
            archive.add(folder, folder.name)
        size = packed.stat().st_size
        if size >= MOST_BYTES:
            sys.exit(f"the archive has {size} bytes, and must stay under {MOST_BYTES}")
        packed.replace(arguments.archive)
    print(f"{arguments.archive}: {size / 1e6:.1f} MB. Unpack it, and run tenon-bundle/check.py with PyTorch's Python.")


if __name__ == "__main__":
    main()
