"""Runs clang-tidy on source files, but for those that passed before with the same text, headers and flags."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PARSING_FLAGS = ("-I", "-isystem", "-D", "-U", "-std=", "-m")
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: (?:error|warning))", re.MULTILINE)


def output_of(command: list[str], folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Linter:
    def __init__(self, build: Path, cache: Path) -> None:
        self.build = build
        self.cache = cache
        self.compiler = shlex.split(os.environ["CXX"])[-1]
        entries = json.loads((build / "compile_commands.json").read_text())
        self.commands = {(build / entry["file"]).resolve(): entry["command"] for entry in entries}
        self.settings = output_of(["clang-tidy", "--version"]) + digest_of(ROOT / ".clang-tidy")
        # The standard library is the one that the build uses. Warnings are the compiler's business.
        gcc_folder = Path(output_of([self.compiler, "-print-libgcc-file-name"]).strip()).parent
        sysroot = output_of([self.compiler, "-print-sysroot"]).strip()
        self.toolchain = [f"--gcc-install-dir={gcc_folder}", f"--sysroot={sysroot}", "-w"]

    def flags_of(self, source: Path) -> list[str]:
        if source in self.commands:
            return [word for word in shlex.split(self.commands[source]) if word.startswith(PARSING_FLAGS)]
        # What the build does not compile, such as a sample, is built against the installed headers.
        standard = "-std=c11" if source.suffix == ".c" else "-std=c++20"
        return [standard, f"-I{ROOT / 'backend_api/include'}", f"-I{ROOT / 'core/include'}"]

    def key_of(self, source: Path, flags: list[str]) -> str:
        language = "c" if source.suffix == ".c" else "c++"
        rule = output_of([self.compiler, "-x", language, "-M", *flags, os.path.relpath(source, self.build)], self.build)
        inputs = shlex.split(rule.replace("\\\n", " "))[1:]
        digests = [digest_of(self.build / name) for name in inputs]
        return hashlib.sha256(json.dumps([self.settings, flags, inputs, digests]).encode()).hexdigest()

    def findings(self, source: Path) -> list[str]:
        # Without the toolkit, the build leaves these out and their headers are missing.
        if source not in self.commands and any("cuda" in part for part in source.relative_to(ROOT).parts):
            return []
        flags = self.flags_of(source)
        passed = self.cache / self.key_of(source, flags)
        if passed.exists():
            return []
        command = ["clang-tidy", "--quiet", str(source), "--", *flags, *self.toolchain]
        done = subprocess.run(command, cwd=self.build, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            passed.touch()
            return []
        text = (done.stdout or done.stderr).replace(f"{self.build}/../../", "").replace(f"{ROOT}/", "")
        return [finding for finding in FINDING_START.split(text) if finding] or [f"clang-tidy failed on {source}\n"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    linter = Linter(arguments.build, arguments.cache)

    # A fault in a header is found once for each file that includes it.
    reported: set[str] = set()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for findings in pool.map(linter.findings, [file.resolve() for file in arguments.files]):
            print("".join(finding for finding in findings if finding not in reported), end="", flush=True)
            reported.update(findings)
    sys.exit(1 if reported else 0)


if __name__ == "__main__":
    main()
