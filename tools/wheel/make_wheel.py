"""Builds the wheel with meson-python for the Python that runs this, makes it self-contained, and prints its path.

The libraries that it needs are bundled under names of their own, and so are all their symbols. A process may already
hold an older libstdc++ or another oneDNN, and the loader would otherwise bind to those, in whole or in part.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import licenses
import mesonpy

ROOT = Path(__file__).resolve().parents[2]
PLATFORM = "manylinux_2_28_x86_64"
PRIVATE = "tenon_private_"
#: A process should have one unwinder, so this comes from the system where the platform's oldest will do.
UNWINDER, NEWEST_UNWINDER_VERSION = "libgcc_s.so.1", 7
READELF = os.environ.get("READELF", "readelf")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_binary(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def libraries_to_bundle(binary: Path, libraries: Path) -> list[str]:
    names = [name for name in output_of("patchelf", "--print-needed", binary).split() if (libraries / name).exists()]
    versions = re.findall(r"Name: GCC_(\d+)\.\S+\s+Flags", output_of(READELF, "--version-info", binary))
    needs_newer_unwinder = any(int(version) > NEWEST_UNWINDER_VERSION for version in versions)
    return [name for name in names if name != UNWINDER or needs_newer_unwinder]


def private_name(library: str) -> str:
    return f"lib{PRIVATE}{library.removeprefix('lib')}"


def symbols_of(binary: Path) -> tuple[set[str], set[str]]:
    """Those that it defines, and those that it takes from the C library or the unwinder."""
    defined, from_system = set(), set()
    for line in output_of(READELF, "--dyn-syms", "--wide", binary).splitlines():
        if match := re.search(r"(?:GLOBAL|WEAK|UNIQUE)\s+\w+\s+(\w+) ([^@\s]+)@*(\S*)", line):
            section, name, version = match.groups()
            if section.isdigit():
                defined.add(name)
            elif version.startswith(("GLIBC_", "GCC_")):
                from_system.add(name)
    return defined, from_system


def bundle(package: Path, libraries: Path, scratch: Path) -> list[str]:
    """Returns the names of the libraries."""
    folder = package / "lib"
    binaries = [file for file in sorted(package.rglob("*")) if file.is_file() and is_binary(file)]
    needs: dict[Path, list[str]] = {}
    bundled: dict[Path, str] = {}
    for binary in binaries:
        needs[binary] = libraries_to_bundle(binary, libraries)
        for name in needs[binary]:
            if (copy := folder / private_name(name)) not in bundled:
                output_of(READELF.replace("readelf", "strip"), "--strip-unneeded", "-o", copy, libraries / name)
                bundled[copy] = name
                binaries.append(copy)

    symbols = {binary: symbols_of(binary) for binary in binaries}
    renamed = {symbol for copy, name in bundled.items() if name != UNWINDER for symbol in symbols[copy][0]}
    renamed -= {symbol for _, from_system in symbols.values() for symbol in from_system}
    table = scratch / "symbols"
    table.write_text("".join(f"{symbol} {PRIVATE}{symbol}\n" for symbol in sorted(renamed)))
    for binary in binaries:
        edits = ["--force-rpath", "--set-rpath", str(Path("$ORIGIN", os.path.relpath(folder, binary.parent)))]
        edits += [word for name in needs[binary] for word in ("--replace-needed", name, private_name(name))]
        edits += ["--set-soname", binary.name] if binary in bundled else []
        output_of("patchelf", *edits, binary)
        output_of("patchelf", "--rename-dynamic-symbols", table, binary)
    return list(bundled.values())


def credit(libraries: list[str], environment: Path, metadata: Path) -> None:
    """Adds the licences of the libraries, and of what is compiled in, to the wheel's own."""
    folder = metadata / "licenses"
    if missing := licenses.gather(libraries, environment, folder / "bundled"):
        sys.exit(f"error: {licenses.complaint(missing, environment)}")
    texts = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    fields, own = metadata / "METADATA", "License-File: LICENSE\n"
    listed = "".join(f"License-File: {text}\n" for text in texts)
    fields.write_text(fields.read_text("utf-8").replace(own, listed, 1), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the wheel")
    parser.add_argument("--tree", type=Path, required=True, help="the build tree")
    parser.add_argument("--environment", type=Path, required=True, help="the prefix of the toolchain")
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--setup", action="append", default=[], help="a further argument for `meson setup`")
    arguments = parser.parse_args()
    folder, tree, environment = (path.absolute() for path in (arguments.folder, arguments.tree, arguments.environment))
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(ROOT)
    # Standard output is for the wheel's path alone.
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        settings = {"build-dir": str(tree), "setup-args": arguments.setup, "compile-args": f"-j{arguments.jobs}"}
        plain = mesonpy.build_wheel(name, settings)
        output_of(sys.executable, "-m", "wheel", "unpack", "--dest", scratch / "unpacked", scratch / plain)
        (contents,) = (scratch / "unpacked").iterdir()
        (metadata,) = contents.glob("*.dist-info")
        credit(bundle(contents / "tenon", environment / "lib", scratch), environment, metadata)
        tags = metadata / "WHEEL"
        tags.write_text(tags.read_text().replace("linux_x86_64", PLATFORM))
        (scratch / plain).unlink()
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, contents)
        (wheel,) = scratch.glob("*.whl")
        print(wheel.replace(folder / wheel.name), file=result, flush=True)


if __name__ == "__main__":
    main()
