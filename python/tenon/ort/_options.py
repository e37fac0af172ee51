"""The options of a session and of a run. Those that only tune ONNX Runtime are kept, and have no effect."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._modes import cancellation
from .._settings import PathLike
from . import _errors
from ._enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, OrtExecutionProviderDevicePolicy
from ._providers import OrtEpDevice, ProviderOptions, as_text, chosen_providers
from ._values import OrtValue

#: Config entries with a value that asks for what Tenon cannot do.
_REFUSED_ENTRIES = {
    ("session.load_model_format", "ORT"): "Tenon reads no .ort files",
    ("session.save_model_format", "ORT"): "Tenon writes no .ort files",
    ("ep.context_enable", "1"): "Tenon writes no EPContext models; its config has a compile_cache",
}


@dataclass(eq=False, slots=True)
class SessionOptions:
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: PathLike = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)
    _external_files: dict[str, memoryview] = field(default_factory=dict, init=False, repr=False)
    _providers: ProviderOptions = field(default_factory=dict, init=False, repr=False)
    _is_load_cancelled: bool = field(default=False, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"a config entry's key and value must be strings, got {key!r} and {value!r}")
        if reason := _REFUSED_ENTRIES.get((key, value)):
            raise _errors.NotImplemented.saying(f"{key}: {reason}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions does not have configuration with key: {key}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dims[name] = operator.index(value)

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        """The size stays open, which changes no result."""

    def add_initializer(self, name: str, value: OrtValue) -> None:
        if not (isinstance(value, OrtValue) and value.is_tensor()):
            raise TypeError(f"the initializer {name!r} must be an OrtValue that holds a tensor")
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[PathLike], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = memoryview(buffer).cast("B")
            if not 0 <= length <= len(contents):
                raise ValueError(f"the buffer of {name} has {len(contents)} bytes, and its length is given as {length}")
            self._external_files[os.fspath(name)] = contents[:length]

    def register_custom_ops_library(self, path: PathLike) -> None:
        raise _errors.NotImplemented.saying(
            f"Tenon cannot load ONNX Runtime's custom operators from {os.fspath(path)}; "
            "build them as a plugin of Tenon's, and name that in TENON_PLUGINS"
        )

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers |= chosen_providers([(name, options)], None)

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, Any]) -> None:
        if len({device.ep_name for device in devices}) != 1:
            raise _errors.InvalidArgument.saying("the devices must be one or more of the same provider")
        self._providers[devices[0].ep_name] = as_text(options)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Tenon's config chooses the backends."""

    def set_provider_selection_policy_delegate(self, delegate: Callable[..., Any]) -> None:
        """Tenon's config chooses the backends."""

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._is_load_cancelled = bool(value)


class RunOptions:
    __slots__ = (
        "_entries",
        "_running",
        "_terminate",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._running: set[Callable[[], None]] = set()

    @property
    def terminate(self) -> bool:
        """Setting it, from any thread, stops the runs that have these options, and refuses new ones."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if self._terminate:
            for cancel in self._running.copy():
                cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions does not have configuration with key: {key}")
        return self._entries[key]

    def add_active_adapter(self, adapter: object) -> None:
        raise _errors.NotImplemented.saying("Tenon has no LoRA adapters; feed their weights as inputs")

    @contextmanager
    def _covering_run(self) -> Iterator[None]:
        with cancellation() as cancel:
            self._running.add(cancel)
            try:
                if self._terminate:
                    raise _errors.Fail.saying("Exiting due to terminate flag being set to true.")
                yield
            finally:
                self._running.discard(cancel)
