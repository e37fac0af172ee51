"""Each folder includes only what lies below it, and the ABI's headers are plain C."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
API = ROOT / "backend_api/include"
# Each may use those before it.
CORE = [
    "include",
    "os",
    "graph",
    "ops",
    "infer",
    "onnx",
    "files",
    "loader",
    "passes",
    "plan",
    "memory",
    "engine",
    "observe",
    "execute",
    "isolation",
    "report",
    "eager",
    "autodiff",
    "api",
]
LAYERS = ["backend_api", "shape_inference", *(f"core/{folder}" for folder in CORE)]
PLUGINS = [folder for top in ("backends", "plugins") for folder in sorted((ROOT / top).iterdir()) if folder.is_dir()]


def sources(folder):
    return [file for file in sorted(folder.rglob("*")) if file.suffix in (".c", ".h", ".cpp", ".hpp", ".cu", ".cuh")]


def includes(source):
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.MULTILINE)


def trespasses(folder, allowed):
    """The includes of the folder's sources that name a file of the project outside the allowed folders."""
    return [
        f"{source.relative_to(ROOT)} includes {name}"
        for source in sources(folder)
        for name in includes(source)
        for base in (source.parent, ROOT, API, ROOT / "core/include")
        if (base / name).is_file() and not any((base / name).resolve().is_relative_to(top) for top in allowed)
    ]


def test_every_folder_of_the_core_has_a_layer():
    assert {folder.name for folder in (ROOT / "core").iterdir() if folder.is_dir()} <= set(CORE)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_earlier_ones(layer):
    assert trespasses(ROOT / layer, [ROOT / below for below in LAYERS[: LAYERS.index(layer) + 1]]) == []


BELOW_EAGER = [ROOT / "core" / folder for folder in CORE[1 : CORE.index("eager")]]


def test_nothing_below_eager_declares_one_of_its_types():
    above = "".join(file.read_text() for top in ("eager", "autodiff") for file in sources(ROOT / "core" / top))
    defined = set(re.findall(r"^(?:class|struct) (?:detail::)?(\w+)[^;]*?\{", above, re.MULTILINE))
    assert {"Session", "Cell"} <= defined
    for source in (file for folder in [*BELOW_EAGER, ROOT / "core/include/tenon/detail"] for file in sources(folder)):
        declared = re.findall(r"(?:^(?:class|struct) |using detail::)(\w+);", source.read_text(), re.MULTILINE)
        assert defined.isdisjoint(declared), source


def test_nothing_below_eager_has_a_flag_or_a_word_for_it():
    """The config's reader fills in every public setting, and so is the exception."""
    for source in (file for folder in BELOW_EAGER for file in sources(folder) if file.stem != "config_file"):
        assert re.findall(r"(?i)eager|session|\broutines?\b", source.read_text()) == [], source


def test_only_the_os_folder_calls_the_system():
    system = r"(sys|linux)/|(unistd|pthread|dlfcn|link|sched|fcntl|signal)\.h|csignal"
    for source in sources(ROOT / "core") + sources(ROOT / "shape_inference"):
        if source.parent.name != "os":
            assert [name for name in includes(source) if re.match(system, name)] == [], source


@pytest.mark.parametrize("client", ["cli", "python"])
def test_the_program_and_the_package_use_the_core_alone(client):
    assert trespasses(ROOT / client, [ROOT / folder for folder in (*LAYERS, client)]) == []


@pytest.mark.parametrize("folder", PLUGINS, ids=lambda folder: folder.name)
def test_a_plugin_includes_only_the_backend_api(folder):
    assert trespasses(folder, [API, folder]) == []


def test_the_c_api_uses_the_public_api_alone():
    assert trespasses(ROOT / "core/api/c", [API, ROOT / "core/include", ROOT / "core/api/c"]) == []


def test_samples_include_only_installed_headers():
    assert trespasses(ROOT / "samples", [API, ROOT / "core/include", ROOT / "samples"]) == []


def test_integrations_use_the_public_api_alone():
    assert trespasses(ROOT / "integrations", [API, ROOT / "core/include", ROOT / "integrations"]) == []


def test_only_the_regex_header_of_the_installed_ones_includes_a_dependency():
    assert [header.name for header in sources(API) if "pcre2.h" in includes(header)] == ["regex.hpp"]
    for header in sources(API) + sources(ROOT / "core/include"):
        assert [name for name in includes(header) if "/" in name and not name.startswith("tenon/")] == [], header


def test_the_core_names_no_vendor_library():
    for source in sources(ROOT / "core") + sources(ROOT / "shape_inference"):
        assert [name for name in includes(source) if re.match(r"dnnl|oneapi|cuda|cudnn|cublas", name)] == [], source


@pytest.mark.parametrize("header", sorted((API / "tenon/abi").glob("*.h")), ids=lambda header: header.name)
def test_an_abi_header_is_pedantic_c11_by_itself(header):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-std=c11", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{API}"]
    subprocess.run([*compiler, *flags, "-x", "c", header], check=True)
