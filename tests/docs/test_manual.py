"""The Markdown pages link to what exists, quote the code that is built, and have Python examples that run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("backend_api/*.md")])
GUIDES = ROOT / "docs/guides"


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def examples(page):
    """The file that each block of C, C++ or Python says that it quotes, or "", with its language and its code."""
    return re.findall(r"(?:<!-- from (\S+) -->\n)?```(c|cpp|python)\n(.*?)```", page.read_text(), re.DOTALL)


def unindented(code):
    return "\n".join(line.strip() for line in code.splitlines())


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_anchors_resolve(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/**/*.md")) <= {file for file, _ in links(ROOT / "README.md")}


@pytest.mark.parametrize("page", sorted(GUIDES.glob("*.md")), ids=name_of)
def test_a_guide_quotes_the_code_that_is_built(page):
    for file, language, code in examples(page):
        if file:
            assert unindented(code) in unindented((ROOT / file).read_text()), file
        else:
            assert language == "python"


@pytest.mark.parametrize("guide", ["custom-operators.md", "vendor-backends.md"])
def test_a_plugin_guide_opens_with_a_whole_sample(guide):
    file, _, code = examples(GUIDES / guide)[0]
    assert code == (ROOT / file).read_text()


@pytest.mark.parametrize(
    ("page", "last_line", "printed"),
    [
        ("guides/apps.md", "", "7\n"),
        ("guides/onnxruntime.md", "", "TenonExecutionProvider\n"),
        ("reference/python.md", "print(w.shape, total.shape, chances.shape)", "(2, 1) (1, 4, 4) (1, 10)\n"),
    ],
)
def test_the_python_examples_run(page, last_line, printed):
    script = "".join(code for _, language, code in examples(ROOT / "docs" / page) if language == "python")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/stage/python")}
    command = [sys.executable, "-c", script + last_line]
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True, timeout=300) == printed
