"""Packs the CUDA plugins of a build tree as the wheel tenon-cuda, and prints its path. It serves any Python."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from libraries import READELF, bundle, output_of
from wheels import credit, pack

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "backends/cuda/wheel"
PLUGINS = {"cuda": "backends/cuda", "bcq-cuda": "plugins/bcq-cuda"}
IMPORT_LIBRARY = "libtenon_nvidia_imports.so"
COMPILER = shlex.split(os.environ.get("CC", "cc"))

METADATA = """\
Metadata-Version: 2.4
Name: tenon-cuda
Version: {version}
Summary: The CUDA backend of Tenon, a runtime for ONNX models
License-Expression: Apache-2.0
License-File: LICENSE
Classifier: Environment :: GPU :: NVIDIA CUDA :: {CUDA_MAJOR}
Classifier: Operating System :: POSIX :: Linux
Requires-Python: >=3.11
Requires-Dist: tenon-runtime=={version}
Requires-Dist: nvidia-cuda-runtime~={CUDA_MAJOR}.{CUDA_MINOR}
Requires-Dist: nvidia-cuda-nvrtc~={CUDA_MAJOR}.{CUDA_MINOR}
Requires-Dist: nvidia-cublas~={CUBLAS_VER_MAJOR}.{CUBLAS_VER_MINOR}
Requires-Dist: nvidia-cudnn-cu{CUDA_MAJOR}~={CUDNN_MAJOR}.{CUDNN_MINOR}
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: tenon\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"


def toolkit_versions(toolkit: Path) -> dict[str, int]:
    """The numbers in the headers that the plugins were built against. No older libraries will do."""
    headers = [f"-include{name}" for name in ("cuda_runtime_api.h", "cublasLt.h", "cudnn_version.h")]
    macros = output_of(*COMPILER, "-E", "-dM", f"-I{toolkit}/include", *headers, "-xc", os.devnull)
    numbers = {name: int(value) for name, value in re.findall(r"^#define (CU\w+) +(\d+)$", macros, re.MULTILINE)}
    return numbers | {
        "CUDA_MAJOR": numbers["CUDART_VERSION"] // 1000,
        "CUDA_MINOR": numbers["CUDART_VERSION"] % 1000 // 10,
    }


def nvidia_imports(plugin: Path) -> list[tuple[str, str]]:
    """Pairs of a function and its library. NVIDIA names each symbol's version after the library."""
    return re.findall(r"UND (\w+)@(libcu\S+)", output_of(READELF, "--dyn-syms", "--wide", plugin))


def link_to_import_library(plugins: list[Path], library: Path, cuda_major: int, scratch: Path) -> None:
    """Builds import_library.c for the functions that the plugins call, and has them take these from it."""
    functions = defaultdict(set)
    for plugin in plugins:
        for name, source in nvidia_imports(plugin):
            functions[source].add(name)
    names = sorted(set().union(*functions.values()))
    (scratch / "imports.inc").write_text("".join(f"IMPORT({name})\n" for name in names))
    versions = [f"{source} {{ global: {'; '.join(sorted(own))}; }};\n" for source, own in sorted(functions.items())]
    (scratch / "imports.map").write_text("".join(versions))
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{scratch}"]
    flags += [f"-DLIBRARIES={', '.join(map(json.dumps, sorted(functions)))}"]
    flags += [f"-Wl,-soname={library.name},--version-script={scratch}/imports.map"]
    subprocess.run([*COMPILER, *flags, SOURCES / "import_library.c", "-ldl", "-o", library], check=True)
    beside = ":".join(f"$ORIGIN/../../nvidia/{package}/lib" for package in (f"cu{cuda_major}", "cudnn"))
    output_of("patchelf", "--force-rpath", "--set-rpath", beside, library)
    edits = [word for source in functions for word in ("--replace-needed", source, library.name)]
    for plugin in plugins:
        output_of("patchelf", *edits, plugin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the wheel")
    parser.add_argument("--tree", type=Path, required=True, help="the build tree")
    parser.add_argument("--environment", type=Path, required=True, help="the prefix of the toolchain")
    parser.add_argument("--nvcc", type=Path, required=True, help="the one that built the plugins")
    arguments = parser.parse_args()
    folder, tree, environment = (path.absolute() for path in (arguments.folder, arguments.tree, arguments.environment))
    version = json.loads((tree / "meson-info/intro-projectinfo.json").read_text())["version"]
    numbers = toolkit_versions(arguments.nvcc.parents[1])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        contents = Path(scratch, "contents")
        package, metadata = contents / "tenon_cuda", contents / f"tenon_cuda-{version}.dist-info"
        (package / "lib").mkdir(parents=True)
        shutil.copyfile(SOURCES / "tenon_cuda.py", package / "__init__.py")
        plugins = [
            Path(shutil.copy(tree / source / f"libtenon_{name}.so", package)) for name, source in PLUGINS.items()
        ]
        link_to_import_library(plugins, package / "lib" / IMPORT_LIBRARY, numbers["CUDA_MAJOR"], Path(scratch))
        bundled = bundle(plugins, environment / "lib", package / "lib", private=True)

        (metadata / "licenses").mkdir(parents=True)
        shutil.copyfile(ROOT / "LICENSE", metadata / "licenses/LICENSE")
        (metadata / "METADATA").write_text(METADATA.format(version=version, **numbers))
        (metadata / "WHEEL").write_text(WHEEL)
        entry_points = [f"{name} = tenon_cuda:FOLDER\n" for name in PLUGINS]
        (metadata / "entry_points.txt").write_text("".join(["[tenon.plugins]\n", *entry_points]))
        credit(bundled, (), environment, metadata)
        print(pack(contents, folder))


if __name__ == "__main__":
    main()
