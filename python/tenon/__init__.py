"""Tenon runs ONNX models, and operators called one at a time, on backends that join at run time.

>>> program = tenon.load("model.onnx")
>>> outputs = program.run({"x": array})
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from . import _native, _pickles, ops, sparse  # noqa: F401
from ._awaiting import ready
from ._calls import call
from ._creation import from_dlpack, from_numpy, full, ones, tensor, zeros
from ._custom_ops import custom_op
from ._errors import Error, FailedError, InvalidError, UnsupportedError
from ._modes import bulk, cancellation, deferred, gradients, lent_stream, monitor, profile, record, scope, training
from ._native import OperatorState
from ._program import Context, Program, load, shapes
from ._records import Metadata, NodeEvent, Profile, ProfileEntry, ValueInfo
from ._runtime import Runtime, configure, default_runtime, seed, wait
from ._sizes import Size, require
from ._tensor import Tensor
from ._trace import trace

__version__ = _native.version
__all__ = [
    "Context",
    "Error",
    "FailedError",
    "InvalidError",
    "Metadata",
    "NodeEvent",
    "OperatorState",
    "Profile",
    "ProfileEntry",
    "Program",
    "Runtime",
    "Size",
    "Tensor",
    "UnsupportedError",
    "ValueInfo",
    "bulk",
    "call",
    "cancellation",
    "configure",
    "custom_op",
    "default_runtime",
    "deferred",
    "from_dlpack",
    "from_numpy",
    "full",
    "gradients",
    "lent_stream",
    "load",
    "monitor",
    "ones",
    "ops",
    "prefix",
    "profile",
    "ready",
    "record",
    "require",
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


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Tracebacks and pickles then give the public name, and not that of a private module, which may move.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from . import backend as backend
    from . import ort as ort
else:

    def __getattr__(name: str) -> ModuleType:
        # Only `backend` needs onnx, and few programs need `ort`.
        if name in ("backend", "ort"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module 'tenon' has no attribute {name!r}")
