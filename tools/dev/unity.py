#!/usr/bin/env python3
"""A compiler launcher for Meson's unity builds, under which two sources may define the same name.

usage: unity.py COMPILER ARGUMENTS...

A unity file is compiled as one part for each folder, which is about four times faster than file by file. The sources
that break a part are compiled alone, and the objects are then merged. Clang also gets the standard library as a
precompiled header. Any other command goes to ccache as it is.
"""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

UNITY_FILE = re.compile(r"-unity\d+\.(c|cpp)$")
PART_FILE = re.compile(r"\S+-unity\d+(-part\d+\.(c|cpp)|\.pch)\b")
STANDARD_HEADERS = Path(__file__).resolve().with_name("standard_headers.hpp")
# The flags that bear on the standard headers. With no others, targets share one precompiled header in ccache.
LANGUAGE_FLAGS = ("--gcc-install-dir=", "--sysroot=", "-std=", "-O", "-f", "-m", "-pthread", "-D_", "-DNDEBUG")


def sources_in(file: Path) -> list[Path]:
    """Those that a unity file includes. Any other file is its own source."""
    if not UNITY_FILE.search(file.name):
        return [file.resolve()]
    return [Path(name).resolve() for name in re.findall(r"#include ?<(.+)>", file.read_text())]


def part_of(source: Path) -> Path:
    # Highway's kernels include their own file again for each target.
    return source if "#define HWY_TARGET_INCLUDE" in source.read_text() else source.parent


class Compilation:
    def __init__(self, command: list[str]) -> None:
        self.command = command
        self.unity_file = Path(command[-1])
        self.object = command[command.index("-o") + 1]
        self.rule = command[command.index("-MF") + 1]
        self.numbers = itertools.count()
        self.compiler = list(itertools.takewhile(lambda word: not word.startswith("-"), command))
        self.precompiled = self.unity_file.with_suffix(".pch")

    def precompile(self) -> None:
        flags = [word for word in self.command if word.startswith(LANGUAGE_FLAGS)]
        flags += ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp", "-x", "c++-header"]
        subprocess.run([*self.compiler, *flags, "-c", STANDARD_HEADERS, "-o", self.precompiled], check=True)
        self.command = [*self.command, "-include-pch", str(self.precompiled)]

    def compile(self, sources: list[Path]) -> list[Path]:
        """The objects of the sources. Beside each lies its dependency rule."""
        part = self.unity_file.with_stem(f"{self.unity_file.stem}-part{next(self.numbers)}")
        part.write_text("".join(f'#include "{os.path.relpath(source, part.parent)}"\n' for source in sources))
        names = {str(self.unity_file): part, self.object: part.with_suffix(".o"), self.rule: part.with_suffix(".d")}
        command = [str(names.get(word, word)) for word in self.command]
        done = subprocess.run([*command, "-fdiagnostics-color=never"], stderr=subprocess.PIPE, text=True, check=False)
        if done.returncode == 0:
            sys.stderr.write(done.stderr)
            return [part.with_suffix(".o")]
        if len(sources) == 1:
            sys.exit(done.stderr)
        blamed = set(re.findall(r"([^/\s]+):\d+:\d+: error", done.stderr))
        alone = [source for source in sources if source.name in blamed] or sources
        groups = [[source] for source in alone] + [[source for source in sources if source not in alone]]
        return [file for group in groups if group for file in self.compile(group)]

    def run(self) -> None:
        parts: dict[Path, list[Path]] = {}
        for source in sources_in(self.unity_file):
            parts.setdefault(part_of(source), []).append(source)
        if "clang++" in Path(self.compiler[-1]).name:
            self.precompile()
        elif self.unity_file.suffix == ".cpp":
            # GCC takes an included source for a header, in which an unnamed namespace would be a slip.
            self.command = [*self.command, "-Wno-subobject-linkage"]
        objects = [file for sources in parts.values() for file in self.compile(sources)]
        self.precompiled.unlink(missing_ok=True)
        subprocess.run([*self.compiler, "-r", "-o", self.object, *objects], check=True)
        rules = [file.with_suffix(".d").read_text().partition(":")[2].strip() for file in objects]
        # A part is newer than this command, so as an input it would make Ninja run the command every time.
        inputs = [PART_FILE.sub("", rule) for rule in rules]
        Path(self.rule).write_text(f"{self.object}: {' '.join(inputs)}\n")


def main() -> None:
    command = ["ccache", *sys.argv[1:]]
    if UNITY_FILE.search(command[-1]):
        # Without this, ccache keeps nothing that makes or uses a precompiled header.
        os.environ["CCACHE_SLOPPINESS"] = "pch_defines,time_macros"
        Compilation(command).run()
    else:
        os.execvp(command[0], command)


if __name__ == "__main__":
    main()
