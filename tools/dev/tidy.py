"""Runs clang-tidy on source files, but for those that passed before with the same text, headers and flags.

Nearly all of clang-tidy's time on one file goes to parsing the standard library, so the files of a folder are first
tried as one text. That can only pass them: a finding is reported once a file that is linted alone has shown it.
"""

import argparse
import bisect
import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SETTINGS = ROOT / ".clang-tidy"
PARSING_FLAGS = ("-I", "-isystem", "-D", "-U", "-std=", "-m")
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: (?:error|warning))", re.MULTILINE)
# A program's entry point clashes with the next, and Highway's kernels include their own file again for each target.
STANDS_ALONE = re.compile(r"^int main\(|^#define HWY_TARGET_INCLUDE", re.MULTILINE)
# A change of macros ends the range in which readability-duplicate-include compares.
SEPARATOR = "\n#undef TENON_NEXT_FILE\n"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def sources_in(file: Path) -> list[Path]:
    """Those that a unity file includes. Any other file is its own source."""
    if not re.search(r"-unity\d+\.c(pp)?$", file.name):
        return [file.resolve()]
    return [(file.parent / name).resolve() for name in re.findall(r'#include ?[<"](.+)[>"]', file.read_text())]


def headline(finding: str) -> str:
    return finding.partition("\n")[0]


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    #: The file that records a pass. There is none if the source's headers cannot all be found.
    record: Path | None

    def has_passed(self) -> bool:
        return self.record is not None and self.record.exists()

    def note_pass(self) -> None:
        if self.record is not None:
            self.record.touch()


class Linter:
    def __init__(self, build: Path, cache: Path) -> None:
        self.build = build.resolve()
        self.cache = cache
        entries = json.loads((build / "compile_commands.json").read_text())
        self.commands = {path: entry["command"] for entry in entries for path in sources_in(build / entry["file"])}
        self.settings = output_of("clang-tidy", "--version") + digest_of(SETTINGS)
        # The standard library is the one that the build uses. Warnings are the compiler's business.
        compiler = shlex.split(os.environ["CXX"])[-1]
        gcc_folder = Path(output_of(compiler, "-print-libgcc-file-name").strip()).parent
        sysroot = output_of(compiler, "-print-sysroot").strip()
        self.toolchain = [f"--gcc-install-dir={gcc_folder}", f"--sysroot={sysroot}", "-w", "-ferror-limit=0"]

    def can_parse(self, path: Path) -> bool:
        """Without the toolkit, the build leaves the CUDA sources out and their headers are missing."""
        return path in self.commands or "cuda" not in os.path.relpath(path, ROOT)

    def flags_of(self, path: Path) -> tuple[str, ...]:
        if path in self.commands:
            return tuple(word for word in shlex.split(self.commands[path]) if word.startswith(PARSING_FLAGS))
        # What the build does not compile, such as a sample, is built against the installed headers.
        standard = "-std=c11" if path.suffix == ".c" else "-std=c++20"
        return (standard, f"-I{ROOT / 'backend_api/include'}", f"-I{ROOT / 'core/include'}")

    def inputs_of(self, flags: dict[Path, tuple[str, ...]]) -> dict[Path, list[Path]]:
        """Each source and the headers that it reads."""
        resources = Path(output_of("clang-22", "-print-resource-dir").strip())
        entries = [
            {
                "directory": str(self.build),
                "file": str(path),
                "arguments": ["clang", f"-resource-dir={resources}", *own, *self.toolchain, "-c", str(path)],
            }
            for path, own in flags.items()
        ]
        with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
            json.dump(entries, database)
            database.flush()
            rules = output_of("clang-scan-deps", "-compilation-database", database.name)
        resolve = functools.cache(lambda name: (self.build / name.replace("\\ ", " ")).resolve())
        lines = rules.replace("\\\n", " ").splitlines()
        lists = [[resolve(name) for name in re.findall(r"(?:\\ |\S)+", line)[1:]] for line in lines]
        return {inputs[0]: inputs for inputs in lists if inputs}

    def sources_of(self, paths: list[Path]) -> list[Source]:
        flags = {path: self.flags_of(path) for path in paths if self.can_parse(path)}
        records = {}
        for path, inputs in self.inputs_of(flags).items():
            described = [self.settings, flags[path], os.path.relpath(path, ROOT), [digest_of(file) for file in inputs]]
            records[path] = self.cache / hashlib.sha256(json.dumps(described).encode()).hexdigest()
        return [Source(path, own, records.get(path)) for path, own in flags.items()]

    def tidy(self, path: Path, flags: tuple[str, ...]) -> list[str]:
        command = ["clang-tidy", "--quiet", f"--config-file={SETTINGS}", str(path), "--", *flags, *self.toolchain]
        done = subprocess.run(command, cwd=self.build, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return []
        text = (done.stdout or done.stderr).replace(f"{self.build}/../../", "").replace(f"{ROOT}/", "")
        return [finding for finding in FINDING_START.split(text) if finding] or [f"clang-tidy failed on {path}\n"]

    def lint_alone(self, source: Source) -> list[str]:
        findings = self.tidy(source.path, source.flags)
        if not findings:
            source.note_pass()
        return findings

    def try_together(self, sources: list[Source]) -> list[tuple[str, Source | None]]:
        """What is found in the sources as one text, each with the source that it lies in, or none for a header."""
        # The texts are joined and not included, since some checks look at the main file only.
        texts = [source.path.read_text() + SEPARATOR for source in sources]
        last_lines = list(itertools.accumulate(text.count("\n") for text in texts))
        with tempfile.TemporaryDirectory() as folder:
            joined = Path(folder, "joined-sources.cpp")
            joined.write_text("".join(texts))
            findings = self.tidy(joined, (f"-iquote{sources[0].path.parent}", *sources[0].flags))
        places = [re.match(rf"\S*{re.escape(joined.name)}:(\d+):", finding) for finding in findings]
        owners = [sources[bisect.bisect_left(last_lines, int(place[1]))] if place else None for place in places]
        return list(zip(findings, owners, strict=True))

    def lint(self, sources: list[Source]) -> list[str]:
        if len(sources) == 1:
            return self.lint_alone(sources[0])
        found = self.try_together(sources)
        suspects = {owner for _, owner in found}
        others = [source for source in sources if source not in suspects]
        if any("[clang-diagnostic-error]" in headline(finding) for finding, _ in found):
            # Two files use one name, most likely. What was not understood has not been checked.
            groups = [[source] for source in sources if source in suspects]
            groups += [others] if groups else [[source] for source in others]
            return [finding for group in groups if group for finding in self.lint(group)]

        findings = [finding for source in sources if source in suspects for finding in self.lint_alone(source)]
        in_headers = {headline(finding) for finding, owner in found if owner is None}
        for source in others:
            if not in_headers:
                source.note_pass()
            elif not in_headers <= set(map(headline, findings)):
                findings += self.lint_alone(source)
        return findings


def in_groups(sources: list[Source]) -> list[list[Source]]:
    """The sources that can be read as one text, with the longest texts first."""
    groups = defaultdict(list)
    for source in sources:
        alone = source.path.suffix == ".c" or STANDS_ALONE.search(source.path.read_text())
        groups[source.path if alone else source.path.parent, source.flags].append(source)
    return sorted(groups.values(), key=lambda group: -sum(source.path.stat().st_size for source in group))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    linter = Linter(arguments.build, arguments.cache)
    sources = linter.sources_of([file.resolve() for file in arguments.files])
    groups = in_groups([source for source in sources if not source.has_passed()])

    # A fault in a header is found once for each file that includes it.
    reported: set[str] = set()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for job in as_completed([pool.submit(linter.lint, group) for group in groups]):
            for finding in job.result():
                if headline(finding) not in reported:
                    reported.add(headline(finding))
                    print(finding, end="", flush=True)
    sys.exit(1 if reported else 0)


if __name__ == "__main__":
    main()
