"""Loading, running and inspecting models."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack

import numpy as np

from . import _native
from ._calls import as_operand, device_of
from ._errors import Error, InvalidError
from ._memory import DTYPES, as_array, refuse_if_recorded, to_dense, to_numpy
from ._records import ValueInfo
from ._runtime import Runtime, default_runtime
from ._settings import Options, PathLike, Settings, path_text
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._native import Value


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


def _described(rows: list[tuple[Any, ...]]) -> tuple[ValueInfo, ...]:
    return tuple(
        ValueInfo(
            name=name,
            dtype=DTYPES.get(number),
            shape=shape,
            is_sequence=is_sequence,
            is_optional=is_optional,
            has_default=has_default,
        )
        for name, number, shape, is_sequence, is_optional, has_default in rows
    )


def _quoted(name: str) -> str:
    return f'"{_native.printable(name)}"'


class Program:
    """A compiled model, from `load` or `trace`. It is immutable, and threads may share it."""

    def __init__(self, native: _native.Program, runtime: Runtime, path: Path | None = None) -> None:
        self._native = native
        self._path = path
        self._runtime = runtime
        self._inputs = _described(native.inputs())
        self._outputs = _described(native.outputs())
        self._inputs_by_name = {info.name: info for info in self._inputs}

    @property
    def inputs(self) -> tuple[ValueInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[ValueInfo, ...]:
        return self._outputs

    @property
    def runtime(self) -> Runtime:
        return self._runtime

    def run(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Takes arrays by name, and returns every output as a NumPy array of its own.

        A sequence is a list of arrays, and an optional with no value is None. Operator state starts afresh.
        """
        return self._results(self._native.run(self._feeds(feeds)))

    def __call__(self, *inputs: Any) -> Any:
        """Queues a run on tensors, by position. It gives a Tensor, or a tuple if the model has several outputs."""
        device = device_of(inputs) or _native.Device.of(self.runtime._native, "")
        dtypes = [info.dtype for info in self.inputs] + [None] * len(inputs)
        operands: list[Tensor | None] = [
            as_operand(given, device, dtype) for given, dtype in zip(inputs, dtypes, strict=False)
        ]
        operands += [None] * (len(self.inputs) - len(operands))
        outputs = _native.call_program(self._native, operands, _native.CallOptions(device, None, 0))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def context(self) -> Context:
        """For runs that keep operator state from one to the next."""
        return Context(self)

    def plan(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """What `tenon plan --json` prints. An input that is not fed is zeros, if its sizes are all numbers."""
        return dict(json.loads(self._native.plan(self._feeds_or_zeros(feeds))))

    def profile(self, feeds: Mapping[str, Any] | None = None, *, calls: int = 10) -> dict[str, Any]:
        """Times the steps of some calls: "operators" as in `tenon bench --json`, and a Chrome "trace"."""
        if calls < 1:
            raise InvalidError(f"a profile needs at least one call, got {calls}")
        return dict(json.loads(self._native.profile(self._feeds_or_zeros(feeds), calls)))

    def weight_names(self) -> list[str]:
        """The named constants of floats, which `differentiate` takes as sources."""
        return self._native.weight_names()

    def differentiate(self, sources: Sequence[str] = (), *, results: Sequence[str] = ()) -> Program:
        """A Program that also takes "NAME.seed" for each result, and gives "NAME.grad" for each source."""
        names = ([side] if isinstance(side, str) else list(side) for side in (sources, results))
        return Program(self._native.differentiate(*names), self.runtime)

    def save(self, path: PathLike, *, external_data: bool = False, decompose_plugins: bool = False) -> None:
        """Writes the Program as an ONNX model."""
        self._native.save(path_text(path), external_data, decompose_plugins)

    def to_bytes(self) -> bytes:
        """The Program as an ONNX model."""
        return self._native.to_bytes()

    def trim_memory(self) -> None:
        """Frees the arenas and plans that are kept only to make the next call faster."""
        self._native.trim_memory()

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self.inputs, self.outputs))
        return f"<tenon.Program {inputs} -> {outputs}>"

    @functools.cached_property
    def _digests(self) -> tuple[str, ...]:
        """The SHA-256 of the model's file as it was loaded, and then of each file of external data."""
        return tuple(self._native.hash_files(lambda contents: hashlib.sha256(contents).hexdigest()))

    def _feeds(self, feeds: Mapping[str, Any] | None) -> dict[str, Value]:
        if feeds is None:
            return {}
        if not isinstance(feeds, dict | Mapping):
            raise TypeError(f"the feeds must be a dict from input names to arrays, got {type(feeds).__name__}")
        return {name: self._feed(name, given) for name, given in feeds.items()}

    def _feed(self, name: str, given: Any) -> Value:
        info = self._inputs_by_name.get(name)
        if info is None and not isinstance(name, str):
            raise TypeError(f"an input's name must be a string, got {name!r}")
        if info is None or given is None:
            return None
        try:
            if info.is_sequence and isinstance(given, list | tuple):
                return [to_dense(as_array(element, info.dtype)) for element in given]
            if isinstance(given, _native.TensorBase):
                refuse_if_recorded(given, "run, which gives NumPy arrays")
                return _native.value(given)
            return to_dense(as_array(given, info.dtype))
        except (Error, TypeError) as fault:
            raise type(fault)(f"input {_quoted(name)}: {fault}") from None

    def _feeds_or_zeros(self, feeds: Mapping[str, Any] | None) -> list[Value]:
        values = self._feeds(feeds)
        for name in values.keys() - self._inputs_by_name.keys():
            raise InvalidError(f"the model has no input named {_quoted(name)}")
        for info in self.inputs:
            if info.name in values or info.has_default or info.is_optional:
                continue
            sizes = [size for size in info.shape or () if isinstance(size, int)]
            if info.dtype is None or info.is_sequence or info.shape != tuple(sizes):
                raise InvalidError(
                    f"input {_quoted(info.name)} has no fixed shape: feed it, or pin its sizes with `dims`"
                )
            values[info.name] = to_dense(np.full(sizes, "" if info.dtype.kind == "O" else 0, info.dtype))
        return [values.get(info.name) for info in self.inputs]

    def _results(self, values: dict[str, Value]) -> dict[str, Any]:
        return {info.name: to_numpy(values[info.name]) for info in self._outputs}


class Context:
    """The memory and the operator state of a series of runs, from `Program.context`. Threads take turns."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._native = program._native.make_context()
        self._turns: dict[int, threading.Lock] = {}

    def run(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """As `Program.run`."""
        with self._turn():
            return self._program._results(self._native.run(self._program._feeds(feeds)))

    def reset(self) -> None:
        """Forgets operator state, and starts random operators again from the seed."""
        with self._turn():
            self._native.reset()

    def _turn(self) -> threading.Lock:
        """A lock for each process, since a fork may leave the parent's taken."""
        return self._turns.setdefault(os.getpid(), threading.Lock())


def load(
    model: PathLike | bytes | ModelProto, *, runtime: Runtime | None = None, **options: Unpack[Options]
) -> Program:
    """Compiles an ONNX model: a file, its bytes, or an `onnx.ModelProto`.

    With any setting it starts a runtime of its own. With none it uses `runtime`, or else the default one.
    """
    if any(value is not None or name not in Options.__annotations__ for name, value in options.items()):
        if runtime is not None:
            raise TypeError("give either a runtime or settings, since a runtime has its own")
        runtime = Runtime(**options)
    runtime = runtime or default_runtime()
    if isinstance(model, str | os.PathLike):
        path = path_text(model)
        return Program(runtime._native.load(path), runtime, Path(path).absolute())
    if isinstance(model, bytes | bytearray | memoryview):
        return Program(runtime._native.load_bytes(bytes(model)), runtime)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model must be a path, bytes or an onnx.ModelProto, got {type(model).__name__}")
    return Program(runtime._native.load_bytes(model.SerializeToString()), runtime)


def shapes(model: PathLike, **options: Unpack[Options]) -> dict[str, Any]:
    """Validates a model and infers its types, with no backend: what `tenon shapes --json` prints."""
    return dict(json.loads(_native.shapes(path_text(model), Settings.of(options).resolve())))
