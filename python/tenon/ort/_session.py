"""InferenceSession, over a Program."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Error, InvalidError
from .._memory import Array
from .._program import Program, load
from .._settings import PathLike
from . import _errors
from ._binding import IOBinding
from ._metadata import ModelMetadata, NodeArg, input_arg, input_labels, metadata_of, output_arg
from ._options import RunOptions, SessionOptions
from ._profiler import Profiler
from ._providers import CPU, TENON, ProviderOptions, Providers, chosen_providers
from ._runtimes import runtime_for
from ._values import OrtMemoryInfo, OrtValue


def _load(model: str | bytes, options: SessionOptions, provider: Mapping[str, str], dims: Mapping[str, int]) -> Program:
    folder = options._entries.get("session.model_external_initializers_file_folder_path")
    runtime = runtime_for(options, provider, dims)
    files = options._external_files or (folder if isinstance(model, bytes) else None)
    weights = {name: value.numpy() for name, value in options._initializers.items()}
    while True:
        try:
            return load(model, runtime=runtime, external_data=files, initializers=weights or None)
        except InvalidError as fault:
            # Several models may share one SessionOptions, so ONNX Runtime skips a weight that this one lacks.
            absent = next((name for name in weights if f'no dense initializer named "{name}"' in str(fault)), None)
            if absent is None:
                raise
            del weights[absent]


def _compile(model: str | bytes, options: SessionOptions, provider: Mapping[str, str]) -> Program:
    try:
        return _load(model, options, provider, options._dims)
    except InvalidError:
        if not options._dims:
            raise
    # Tenon refuses to pin a dimension that the model lacks, and ONNX Runtime skips it.
    labels = input_labels(_load(model, options, provider, {}))
    return _load(model, options, provider, {name: size for name, size in options._dims.items() if name in labels})


def _save(program: Program, options: SessionOptions) -> None:
    """Tenon optimises a model as it loads it, so the file that an app keeps for next time holds the model as it was."""
    path = Path(options.optimized_model_filepath)
    if path.suffix == ".ort" and options._entries.get("session.save_model_format") != "ONNX":
        raise _errors.NotImplemented.saying(f"optimized_model_filepath is {path}, but Tenon writes no .ort files")
    program.save(path, external_data="session.optimized_model_external_initializers_file_name" in options._entries)


class InferenceSession:
    """A loaded model, which threads may share."""

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **hints: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model must be a path or bytes, got {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be SessionOptions, got {type(sess_options).__name__}")
        # Apps read these private attributes of ONNX Runtime's class, so they have its names.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._provider_options: ProviderOptions = {}
        self._profiler = (
            Profiler(self._sess_options.profile_file_prefix) if self._sess_options.enable_profiling else None
        )
        self._use(providers, provider_options)

    @property
    def program(self) -> Program:
        """The way to Tenon's own API, such as `session.program.plan(feeds)`."""
        return self._program

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return metadata_of(self._program)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo()] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo()] * len(self._outputs_meta)

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> ProviderOptions:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        self._use(providers, provider_options)

    def disable_fallback(self) -> None:
        """A session never moves to another provider after a fault."""

    def enable_fallback(self) -> None:
        """A session never moves to another provider after a fault."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """These only tune."""

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Computes only what the named outputs need. With no names it gives them all."""
        names = self._chosen(output_names, input_feed)
        results = self._run(names, input_feed, None, run_options)
        return [results[name] for name in names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = self._chosen(output_names, input_dict_ort_values)
        results = self._run(names, input_dict_ort_values, None, run_options)
        types = {arg.name: arg.type for arg in self._outputs_meta}
        return [OrtValue(results[name], types[name]) for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`, where the error's text is empty on success."""
        names, feeds = self._chosen(output_names, input_feed), dict(input_feed)

        def serve() -> None:
            try:
                outputs, error = self.run(names, feeds, run_options), ""
            except Exception as fault:
                outputs, error = [], str(fault)
            callback(outputs, user_data, error)

        threading.Thread(target=serve, name="tenon-run-async").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        try:
            iobinding._run(lambda names, feeds, out: self._run(names, feeds, out, run_options))
        except _errors.StatusError as fault:
            raise RuntimeError(f"Error in execution: {fault}") from fault

    def end_profiling(self) -> str:
        """Writes the profile and gives its path, which is empty if profiling is off."""
        profiler, self._profiler = self._profiler, None
        return profiler.write() if profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_ns if self._profiler else 0

    def _use(self, providers: Providers | None, options: Sequence[Mapping[Any, Any]] | None) -> None:
        chosen = chosen_providers(providers, options) if providers else dict(self._sess_options._providers)
        chosen.setdefault(CPU, {})
        if not self._provider_options or chosen.get(TENON, {}) != self._provider_options.get(TENON, {}):
            self._adopt(self._loaded(chosen.get(TENON, {})))
        self._provider_options = chosen
        self._providers = list(chosen)

    def _loaded(self, provider: Mapping[str, str]) -> Program:
        options = self._sess_options
        if options._is_load_cancelled:
            raise _errors.ModelLoadCanceled.saying("the load was cancelled")
        if self._model_path is not None and not Path(self._model_path).exists():
            raise _errors.NoSuchFile.saying(f"Load model from {self._model_path} failed: there is no such file")
        if not (model := self._model_path or self._model_bytes):
            raise _errors.InvalidArgument.saying("the model is empty")
        try:
            # A fault of the settings is told apart from one of the model. The name keeps the Runtime for the load.
            runtime = runtime_for(options, provider, options._dims)  # noqa: F841
        except Error as fault:
            raise _errors.Fail.saying(fault) from fault
        try:
            program = _compile(model, options, provider)
            if options.optimized_model_filepath:
                _save(program, options)
        except Error as fault:
            raise _errors.load_fault(fault) from fault
        return program

    def _adopt(self, program: Program) -> None:
        dims, labels = self._sess_options._dims, input_labels(program)
        self._program = program
        self._inputs_meta = [input_arg(info, dims) for info in program.inputs if not info.has_default]
        self._overridable_initializers = [input_arg(info, dims) for info in program.inputs if info.has_default]
        self._outputs_meta = [output_arg(info, labels) for info in program.outputs]
        self._output_names = [info.name for info in program.outputs]
        self._required = {info.name for info in program.inputs if not (info.has_default or info.is_optional)}
        self._scalars = {info.name for info in program.inputs if info.declared_shape == ()}

    def _chosen(self, output_names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[str]:
        if not feeds.keys() >= self._required:
            missing = [arg.name for arg in self._inputs_meta if arg.name in self._required - feeds.keys()]
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feeds)}).")
        if isinstance(output_names, str) and output_names:
            raise TypeError(f"output_names must be a list, got {output_names!r}")
        return list(output_names) if output_names else self._output_names

    def _feed(self, name: str, given: Any) -> Any:
        value = given._value if isinstance(given, OrtValue) else given
        # ONNX Runtime does not check the rank of a scalar, so apps give it as [x] too.
        if name in self._scalars and isinstance(value, list | np.ndarray) and np.size(value) == 1:
            return value.reshape(()) if isinstance(value, np.ndarray) else np.ravel(value).tolist()[0]
        return value

    def _run(
        self, names: list[str], given: Mapping[str, Any], out: dict[str, Array] | None, options: RunOptions | None
    ) -> dict[str, Any]:
        feeds = {name: self._feed(name, value) for name, value in given.items() if value is not None}
        outputs = None if names is self._output_names else list(dict.fromkeys(names))
        try:
            if options is None and self._profiler is None:
                return self._program.run(feeds, outputs=outputs, out=out)
            with ExitStack() as scopes:
                if options is not None:
                    scopes.enter_context(options._covering_run())
                if self._profiler is not None:
                    scopes.enter_context(self._profiler.covering_run())
                return self._program.run(feeds, outputs=outputs, out=out)
        except Error as fault:
            raise _errors.run_fault(fault) from fault
