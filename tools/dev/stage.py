"""Makes an install self-contained: bundles the libraries that it needs, and makes its run paths relative."""

import argparse
import os
import shutil
import subprocess
from pathlib import Path


def patchelf(*arguments: str | Path) -> str:
    return subprocess.run(["patchelf", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def is_binary(file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def replace_with(source: Path, target: Path) -> None:
    """A hard link costs neither time nor space, where the file system allows one."""
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copy2(source, target)


def is_current(target: Path, source: Path) -> bool:
    return target.exists() and target.stat().st_mtime_ns == source.stat().st_mtime_ns


def make_relative(binary: Path, library_folder: Path) -> None:
    wanted = Path("$ORIGIN", os.path.relpath(library_folder, binary.parent))
    if Path(patchelf("--print-rpath", binary)) == wanted:
        return
    # Writing a new file spares whatever is linked to the old one, or is running it.
    patched = binary.with_name(binary.name + ".patched")
    patchelf("--force-rpath", "--set-rpath", wanted, "--output", patched, binary)
    shutil.copystat(binary, patched)
    patched.replace(binary)


def bundle(stage: Path, libraries: Path) -> None:
    library_folder = stage / "lib"
    own = [file for top in ("bin", "lib", "python") for file in (stage / top).rglob("*") if is_binary(file)]
    waiting = [file for file in own if not (libraries / file.name).exists()]
    seen: set[str] = set()
    while waiting:
        binary = waiting.pop()
        make_relative(binary, library_folder)
        for name in set(patchelf("--print-needed", binary).split()) - seen:
            seen.add(name)
            source, target = libraries / name, library_folder / name
            if source.exists():
                if not is_current(target, source):
                    replace_with(source, target)
                waiting.append(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", type=Path, help="the prefix of the install")
    parser.add_argument("--libraries", type=Path, required=True, help="the folder of the libraries to bundle")
    arguments = parser.parse_args()
    bundle(arguments.stage, arguments.libraries)


if __name__ == "__main__":
    main()
