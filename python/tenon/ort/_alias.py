"""Makes `import onnxruntime` give tenon.ort, for this process alone."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

NAME = "onnxruntime"
#: The release of ONNX Runtime whose interface this follows. Apps compare it with the oldest that they need.
VERSION = "1.32.0"
_SUBMODULES = (
    "capi",
    "capi._pybind_state",
    "capi.build_and_package_info",
    "capi.onnxruntime_inference_collection",
    "capi.onnxruntime_pybind11_state",
)
#: ONNX Runtime's tools, which are plain Python over its interface.
_TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")


class _Distribution(importlib.metadata.Distribution):
    """For apps that ask `importlib.metadata` whether ONNX Runtime is there."""

    def read_text(self, filename: str) -> str | None:
        return f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path


class _Finder(importlib.metadata.DistributionFinder):
    """It comes last, and so finds only what nothing else has."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, tool = fullname.partition(".")
        real = PathFinder.find_spec(NAME) if package == NAME and tool in _TOOLS else None
        if real is None or real.submodule_search_locations is None:
            return None
        return PathFinder.find_spec(fullname, list(real.submodule_search_locations))

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[importlib.metadata.Distribution]:
        if context is not None and (context.name or "").lower() == NAME:
            yield _Distribution()


def installed_tool(name: str) -> ModuleType | None:
    """For `from onnxruntime import quantization`, which Python would look for under this package's own name."""
    is_aliased = sys.modules.get(NAME) is sys.modules[__package__]
    if is_aliased and name in _TOOLS and importlib.util.find_spec(f"{NAME}.{name}"):
        return importlib.import_module(f"{NAME}.{name}")
    return None


def install() -> None:
    """From now on `import onnxruntime` gives tenon.ort, whether or not ONNX Runtime is installed. No file changes."""
    package = importlib.import_module(__package__)
    if sys.modules.get(NAME) is package:
        return
    if sys.modules.get(NAME) is not None:
        warnings.warn(
            "onnxruntime is imported already, and the modules that have it keep it; call install() before them",
            RuntimeWarning,
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
        del sys.modules[name]
    sys.modules[NAME] = package
    sys.modules.update({f"{NAME}.{name}": importlib.import_module(f".{name}", __package__) for name in _SUBMODULES})
    sys.meta_path.append(_Finder())
