"""Gathers the licences of the others' code in a wheel or an install, from the conda packages that it came from."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Package: TypeAlias = dict[str, Any]

#: Their headers, static libraries or .proto files are compiled into Tenon's own binaries.
COMPILED_IN = (
    "cli11",
    "libonnx",
    "libprotobuf",
    "nanobind",
    "nlohmann_json",
    "onnxruntime-cpp",
    "tomlplusplus",
    "xxhash",
)
#: GCC's packages have the text of its runtime exception, but not that of the GPL, which this one has.
GPL_PACKAGE, GPL_FILE = "patchelf", "COPYING"
#: Of the files that a package installs. The last has the licence of utf8_range, which protobuf's package includes.
NOTICE = re.compile(r"share/licenses/.*|share/doc/[^/]+/(LICEN[CS]E|THIRD-PARTY).*|include/google/.*/notices\.h")


def packages_in(environment: Path, names: Iterable[str], libraries: Iterable[str]) -> Iterator[Package]:
    """Those that have one of the names, or hold one of the libraries."""
    wanted, paths = set(names), {f"lib/{library}" for library in libraries}
    for record in sorted(environment.glob("conda-meta/*.json")):
        is_named, text = record.stem.rsplit("-", 2)[0] in wanted, record.read_text()
        # Parsing every record would slow each build down.
        if is_named or any(f'"{path}"' in text for path in paths):
            package = json.loads(text)
            if is_named or paths.intersection(package["files"]):
                yield package


def label_of(package: Package) -> str:
    return f"{package['name']}-{package['version']}-{package['build']}"


def recipe_texts(package: Package, environment: Path) -> Path:
    """Conda leaves these in its cache, which may be cleaned, so the environment gets a copy. There may be none."""
    kept = environment / "var/cache/licenses" / label_of(package)
    cached = Path(package.get("extracted_package_dir") or kept, "info/licenses")
    if not cached.is_dir():
        return kept
    if not kept.exists():
        with contextlib.suppress(OSError):
            shutil.copytree(cached, kept)
    return cached


def texts_of(package: Package, environment: Path) -> dict[Path, Path]:
    """Each file, by the path that it is to have."""
    folder = recipe_texts(package, environment)
    texts = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    return texts | {Path(Path(name).name): environment / name for name in package["files"] if NOTICE.fullmatch(name)}


def gather(
    libraries: list[str], environment: Path, folder: Path, compiled_in: Sequence[str] = COMPILED_IN
) -> list[str]:
    """Fills the folder with a LIST of packages, and a folder of texts for each. Returns what it has no text for."""
    packages = list(packages_in(environment, [*compiled_in, GPL_PACKAGE], libraries))
    gpl = [recipe_texts(package, environment) / GPL_FILE for package in packages if package["name"] == GPL_PACKAGE]
    missing, lines = {*libraries, *compiled_in}, []
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for package in (package for package in packages if package["name"] != GPL_PACKAGE):
        texts = texts_of(package, environment)
        if package["license"].startswith("GPL-3"):
            texts[Path("GPL-3.0")] = gpl[0] if gpl else folder / "absent"
        if not texts or not all(file.is_file() for file in texts.values()):
            continue
        for name, file in texts.items():
            (folder / package["name"] / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / package["name"] / name)
        held = [library for library in sorted(libraries) if f"lib/{library}" in package["files"]]
        missing -= {package["name"], *held}
        parts = ", ".join(held + ["compiled in"] * (package["name"] in compiled_in))
        lines.append(f"{package['name']}: {parts}; {package['license']}; conda package {label_of(package)}\n")
    (folder / "LIST").write_text("".join(lines))
    return sorted(missing)


def complaint(missing: list[str], environment: Path) -> str:
    return (
        f"there is no licence text for {', '.join(missing)}. They come from conda's package cache, so if that was "
        f"cleaned before the first build, remove {environment} and build again"
    )
