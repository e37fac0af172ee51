"""Tenon runs ONNX models, and operators called one at a time, on backends that join at run time.

>>> program = tenon.load("model.onnx")
>>> outputs = program.run({"x": array})
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from . import _native, ops, sparse
from ._calls import call
from ._creation import from_dlpack, from_numpy, full, ones, tensor, zeros
from ._errors import Error, FailedError, InvalidError, UnsupportedError
from ._modes import (
    NodeEvent,
    Profile,
    ProfileEntry,
    bulk,
    cancellation,
    deferred,
    gradients,
    monitor,
    profile,
    record,
    scope,
    training,
)
from ._native import OperatorState
from ._program import Context, Program, ValueInfo, load, shapes
from ._runtime import Runtime, configure, default_runtime, seed, wait
from ._settings import Options
from ._tensor import Tensor
from ._trace import trace

__version__ = _native.version
__all__ = [
    "Context",
    "Error",
    "FailedError",
    "InvalidError",
    "NodeEvent",
    "OperatorState",
    "Options",
    "Profile",
    "ProfileEntry",
    "Program",
    "Runtime",
    "Tensor",
    "UnsupportedError",
    "ValueInfo",
    "bulk",
    "call",
    "cancellation",
    "configure",
    "default_runtime",
    "deferred",
    "from_dlpack",
    "from_numpy",
    "full",
    "gradients",
    "load",
    "monitor",
    "ones",
    "ops",
    "prefix",
    "profile",
    "record",
    "scope",
    "seed",
    "shapes",
    "sparse",
    "tensor",
    "trace",
    "training",
    "wait",
    "zeros",
]


def prefix() -> Path:
    """The install that the package holds: bin/tenon, include/, and lib/ with plugins and the SDK's package files."""
    return Path(__file__).parent


if TYPE_CHECKING:
    from . import backend as backend
else:

    def __getattr__(name: str) -> ModuleType:
        # Only `backend` needs onnx.
        if name == "backend":
            return importlib.import_module(".backend", __name__)
        raise AttributeError(f"module 'tenon' has no attribute {name!r}")
