"""Copies the shared libraries that binaries need from the toolchain, and points the binaries at the copies.

A Python process may already hold an older libstdc++ or another oneDNN, and the loader would bind to those, in whole or
in part. So what such a process loads gets *private* copies, whose files, symbols and versions have names of
their own.
"""

import mmap
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from symbol_versions import rename_versions

FILE_PREFIX = "tenon_private_"
#: It differs, since `tenon plugin check` takes an import that starts with "tenon_" for one from the host.
SYMBOL_PREFIX = "bundled_"
#: A process should have one unwinder, so private copies use the system's where the oldest supported one will do.
UNWINDER, NEWEST_UNWINDER_VERSION = "libgcc_s.so.1", 7
READELF = os.environ.get("READELF", "readelf")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def binaries_in(folder: Path) -> list[Path]:
    def is_binary(file: Path) -> bool:
        with file.open("rb") as stream:
            return stream.read(4) == b"\x7fELF"

    return [file for file in sorted(folder.rglob("*")) if file.is_file() and not file.is_symlink() and is_binary(file)]


def private_name(library: str) -> str:
    return f"lib{FILE_PREFIX}{library.removeprefix('lib')}"


def needs_newer_unwinder(binary: Path) -> bool:
    versions = re.findall(r"Name: GCC_(\d+)\.\S+\s+Flags", output_of(READELF, "--version-info", binary))
    return any(int(version) > NEWEST_UNWINDER_VERSION for version in versions)


def needs_of(binaries: list[Path], libraries: Path, *, private: bool) -> dict[Path, list[str]]:
    """The names of the toolchain's libraries that each binary needs, and in turn each of those libraries."""
    needs: dict[Path, list[str]] = {}
    waiting = list(binaries)
    while waiting:
        if (binary := waiting.pop()) not in needs:
            names = output_of("patchelf", "--print-needed", binary).replace(FILE_PREFIX, "").split()
            if private and UNWINDER in names and not needs_newer_unwinder(binary):
                names.remove(UNWINDER)
            needs[binary] = [name for name in names if (libraries / name).exists()]
            waiting += [libraries / name for name in needs[binary]]
    return needs


def symbols_to_rename(binaries: list[Path], libraries: Path) -> set[str]:
    """Those that the toolchain's libraries define, unless a binary takes them from the C library or the unwinder."""
    defined, from_system = set(), set()
    for binary in binaries:
        listing = output_of(READELF, "--dyn-syms", "--wide", binary)
        for section, name, version in re.findall(r"(?:GLOBAL|WEAK|UNIQUE) +\w+ +(\w+) ([^@\s]+)@*(\S*)", listing):
            if section == "UND" and version.startswith(("GLIBC_", "GCC_")):
                from_system.add(name)
            elif section.isdigit() and binary.parent == libraries and binary.name != UNWINDER:
                defined.add(name)
    return defined - from_system


def is_patched(binary: Path, run_path: str, names: list[str]) -> bool:
    needed = output_of("patchelf", "--print-needed", binary).split()
    return set(names) <= set(needed) and output_of("patchelf", "--print-rpath", binary).strip() == run_path


def make_versions_private(binary: Path, scratch: Path) -> None:
    with binary.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY) as image:
        if rename_versions(image, lambda library: FILE_PREFIX in (library or binary.name)):
            scratch.write_bytes(image)
            shutil.copystat(binary, scratch)
            scratch.replace(binary)


def bundle(binaries: list[Path], libraries: Path, folder: Path, *, private: bool) -> list[str]:
    """Puts the copies in `folder`, and returns the libraries' names. What an earlier call did is not done again."""
    needs = needs_of(binaries, libraries, private=private)
    copies = {
        file.name: private_name(file.name) if private else file.name for file in needs if file.parent == libraries
    }
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        table = Path(scratch, "symbols")
        renamed = symbols_to_rename(list(needs), libraries) if private else set()
        table.write_text("".join(f"{symbol} {SYMBOL_PREFIX}{symbol}\n" for symbol in sorted(renamed)))
        for source, names in needs.items():
            is_library = source.parent == libraries
            target = folder / copies[source.name] if is_library else source
            run_path = str(Path("$ORIGIN", os.path.relpath(folder, target.parent)))
            if is_library and target.exists() and target.stat().st_mtime_ns == source.stat().st_mtime_ns:
                continue
            if not is_library and is_patched(source, run_path, [copies[name] for name in names]):
                continue
            # Writing a new file spares a process that is running the old one.
            patched = Path(scratch, target.name)
            if is_library:
                output_of(READELF.replace("readelf", "strip"), "--strip-unneeded", "-o", patched, source)
            else:
                shutil.copyfile(source, patched)
            output_of("patchelf", "--force-rpath", "--set-rpath", run_path, patched)
            if private:
                edits = [word for name in names for word in ("--replace-needed", name, copies[name])]
                edits += ["--set-soname", target.name] if is_library else []
                output_of("patchelf", *edits, patched)
                output_of("patchelf", "--rename-dynamic-symbols", table, patched)
            shutil.copystat(source, patched)
            patched.replace(target)
        for binary in [*binaries, *(folder / name for name in copies.values())] if private else []:
            make_versions_private(binary, Path(scratch, binary.name))
    return sorted(copies)
