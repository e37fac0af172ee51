"""Linting a folder's files as one text finds what linting each alone would, and no more."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TIDY = Path(__file__).resolve().parents[2] / "tools/dev/tidy.py"
SOUND = {
    "shared.hpp": "#pragma once\nnamespace shared { int value(); }\n",
    "a.cpp": '#include "shared.hpp"\nint a() { return shared::value(); }\n',
    "b.cpp": '#include "shared.hpp"\nint b() { return shared::value(); }\n',
    "c.cpp": "int c() { return 3; }",
}
CLASH = "namespace { int own() { return 1; } }\n"
NULL = "int* null() { return 0; }\n"


def findings(folder, files):
    """The file, line and check of each finding."""
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "compile_commands.json").write_text(json.dumps([]))
    command = [sys.executable, TIDY, "--build", folder, "--cache", folder / "cache", *sorted(folder.glob("*.cpp"))]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    headlines = [line for line in done.stdout.splitlines() if ": error: " in line]
    assert (done.returncode, done.stderr) == (1 if headlines else 0, "")
    places = [line.split(":")[:2] for line in headlines]
    checks = [line.rpartition("[")[2].rstrip("]").partition(",")[0] for line in headlines]
    return [f"{Path(file).name}:{line} {check}" for (file, line), check in zip(places, checks, strict=True)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"b.cpp": "\n" + NULL}, ["b.cpp:2 modernize-use-nullptr"]),
        ({"shared.hpp": SOUND["shared.hpp"] + "inline " + NULL}, ["shared.hpp:3 modernize-use-nullptr"]),
        ({"b.cpp": '#include "shared.hpp"\nnamespace alias = shared;\n'}, ["b.cpp:2 misc-unused-alias-decls"]),
        ({"b.cpp": '#include "shared.hpp"\n' * 2}, ["b.cpp:2 readability-duplicate-include"]),
        ({"a.cpp": CLASH, "b.cpp": CLASH, "c.cpp": CLASH}, []),
        ({"a.cpp": CLASH + NULL, "b.cpp": CLASH}, ["a.cpp:2 modernize-use-nullptr"]),
        (
            {"a.cpp": '#include "absent.hpp"\n', "c.cpp": NULL},
            ["a.cpp:1 clang-diagnostic-error", "c.cpp:1 modernize-use-nullptr"],
        ),
    ],
)
def test_findings_are_those_of_the_files_alone(tmp_path, changes, expected):
    assert sorted(findings(tmp_path, SOUND | changes)) == expected
    assert sorted(findings(tmp_path, {})) == expected, "only a pass is remembered"


def test_a_pass_is_forgotten_when_a_header_changes(tmp_path):
    assert findings(tmp_path, SOUND) == []
    assert len(list((tmp_path / "cache").iterdir())) == 3
    changed = {"shared.hpp": SOUND["shared.hpp"] + "inline " + NULL}
    assert findings(tmp_path, changed) == ["shared.hpp:3 modernize-use-nullptr"]
