"""The C API's binary interface is pinned, is easy to bind, and takes NULL for any pointer without a crash."""

import ctypes
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAGE = ROOT / "build/stage"
LIBRARY = STAGE / "lib/libtenon-app.so.1"
HEADER = re.sub(r"/\*.*?\*/", "", (STAGE / "include/tenon/app.h").read_text(), flags=re.S)
SCALARS = {"int32_t": ctypes.c_int32, "int64_t": ctypes.c_int64, "uint64_t": ctypes.c_uint64, "size_t": ctypes.c_size_t}


def types_of(parameters):
    return [re.sub(r" \w+$", "", " ".join(parameter.split())) for parameter in parameters.split(",")]


FUNCTIONS = {
    name: (result, types_of(parameters))
    for result, name, parameters in re.findall(r"^([\w *]+) (tenon_app_\w+)\((.*?)\);", HEADER, re.M | re.S)
}


def declarations():
    """With no names of parameters, which are no part of a binary interface."""
    lines = [f"{result} {name}({', '.join(types)})" for name, (result, types) in FUNCTIONS.items()]
    for name, parameters in re.findall(r"typedef void \(\*(\w+)\)\((.*?)\);", HEADER):
        lines.append(f"typedef void (*{name})({', '.join(types_of(parameters))})")
    return lines + re.findall(r"TENON_APP_\w+ = \d+", HEADER)


def pinned():
    """The version under which each line stands."""
    versions, version = {}, None
    for line in (Path(__file__).parent / "interface.txt").read_text().splitlines():
        if line.startswith("["):
            version = line.strip("[]")
        elif line and not line.startswith("#"):
            versions[line] = version
    return versions


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_header_declares_what_is_pinned():
    assert sorted(declarations()) == sorted(pinned())


def test_the_library_exports_just_those_functions_under_their_versions():
    expected = {
        f"{found[1]}@@{version}" for line, version in pinned().items() if (found := re.search(r" (\w+)\(", line))
    }
    listing = output_of(os.environ.get("NM", "nm"), "--dynamic", "--defined-only", "--just-symbols", LIBRARY)
    assert {name for name in listing.split() if not name.startswith("TENON_APP_")} == expected
    assert output_of("patchelf", "--print-soname", LIBRARY).strip() == LIBRARY.name


def test_only_pointers_and_fixed_integers_cross():
    assert re.findall(r"^#define (.*)", HEADER, re.M) == ["TENON_APP_H"]
    assert re.findall(r"struct \w+ \{", HEADER) == []
    crossing = {kind for result, types in FUNCTIONS.values() for kind in (result, *types) if not kind.endswith("*")}
    assert crossing == {*SCALARS, "void", "tenon_app_log", "tenon_app_release"}


@pytest.mark.parametrize(("compiler", "language"), [("CC", "-xc -std=c11"), ("CXX", "-xc++ -std=c++11")])
def test_the_header_stands_alone_and_beside_the_plugin_abi(compiler, language):
    flags = [
        *language.split(),
        "-pedantic-errors",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        f"-I{STAGE}/include",
    ]
    headers = [STAGE / "include/tenon/app.h", *sorted(STAGE.glob("include/tenon/abi/*.h"))]
    source = "".join(f'#include "{header}"\n' for header in headers)
    subprocess.run([*shlex.split(os.environ[compiler]), *flags, "-"], input=source, text=True, check=True)


def test_the_element_types_have_the_numbers_of_the_plugin_abi():
    base = (STAGE / "include/tenon/abi/base.h").read_text().partition("TENON_DTYPE_NONE")[2]
    types = re.findall(r"TENON_(\w+ = \d+)", base)
    assert len(types) >= 28 and all(f"TENON_APP_{line}" in declarations() for line in types)


@pytest.mark.parametrize("number", [0, 1])
def test_every_function_takes_null_pointers(number):
    library = ctypes.CDLL(LIBRARY)
    for name, (result, types) in FUNCTIONS.items():
        function = getattr(library, name)
        function.argtypes = [SCALARS.get(kind, ctypes.c_void_p) for kind in types if kind != "void"]
        function.restype = None if result == "void" else SCALARS.get(result, ctypes.c_void_p)
    for name, (result, types) in FUNCTIONS.items():
        answer = getattr(library, name)(*(number if kind in SCALARS else None for kind in types if kind != "void"))
        if result == "tenon_app_error*":
            assert library.tenon_app_error_status(answer) == 2, name
            assert ctypes.string_at(library.tenon_app_error_message(answer)).endswith(b"must not be NULL"), name
            library.tenon_app_error_free(answer)
        elif name != "tenon_app_version":
            assert answer == (-1 if name.endswith(("_rank", "_size")) else 0 if result in SCALARS else None), name
