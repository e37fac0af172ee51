"""ONNX Runtime's Python interface, on Tenon.

>>> import tenon.ort as onnxruntime
>>> session = onnxruntime.InferenceSession("model.onnx")
>>> outputs = session.run(None, {"x": array})

`install()` gives it to code that says `import onnxruntime`, and `python -m tenon.ort script.py` to a whole program.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from .. import __version__ as _tenon_version
from ._alias import VERSION, install, installed_tool
from ._binding import IOBinding
from ._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDeviceType,
    OrtMemType,
)
from ._metadata import ModelMetadata, NodeArg
from ._options import RunOptions, SessionOptions
from ._providers import (
    OrtEpDevice,
    OrtHardwareDevice,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
    provider_library,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from ._runtimes import set_default_logger_severity, set_global_thread_pool_sizes, set_seed
from ._session import InferenceSession
from ._values import OrtArenaCfg, OrtDevice, OrtMemoryInfo, OrtValue, copy_tensors

__version__ = VERSION
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "copy_tensors",
    "create_and_register_allocator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "install",
    "preload_dlls",
    "provider_library",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]

SessionIOBinding = IOBinding


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"Tenon {_tenon_version}, with the interface of ONNX Runtime {VERSION}"


def disable_telemetry_events() -> None:
    """Tenon sends no telemetry."""


def enable_telemetry_events() -> None:
    """Tenon sends no telemetry, even so."""


def set_default_logger_verbosity(level: int) -> None:
    """Tenon's log has severities only."""


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena_config: OrtArenaCfg | None) -> None:
    """Tenon plans its own arenas."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Each of Tenon's backends loads what it needs."""


if TYPE_CHECKING:
    from . import capi as capi
else:

    def __getattr__(name: str) -> ModuleType:
        # Its modules give the names above, so it cannot be imported before them.
        if name == "capi":
            return importlib.import_module(".capi", __name__)
        if tool := installed_tool(name):
            return tool
        raise AttributeError(f"Tenon's version of onnxruntime has no attribute {name!r}")
