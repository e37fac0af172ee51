"""No folders of the CPU backend include each other."""

import re
from pathlib import Path

import pytest

BACKEND = Path(__file__).resolve().parents[2] / "backends/cpu-onednn"
# Each may use those before it. A family under ops/ uses no other family.
FOLDERS = ["base", "layouts", "simd", "int8", "gemm", "onednn", "ops", "passes"]


def test_every_folder_has_a_layer():
    assert {folder.name for folder in BACKEND.iterdir() if folder.is_dir()} == set(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_includes_only_earlier_ones(folder):
    earlier = FOLDERS[: FOLDERS.index(folder)]
    for source in sorted((BACKEND / folder).rglob("*.?pp")):
        for name in re.findall(r'^#include "(?!tenon/)(.+)"', source.read_text(), re.MULTILINE):
            assert Path(name).parts[0] in earlier or (BACKEND / name).parent in source.parents, (source, name)
