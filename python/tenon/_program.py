"""Loading, running and inspecting models."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import threading
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack

import numpy as np

from . import _native
from ._calls import as_operand, choose_device, device_of
from ._device_memory import DeviceArray, is_on_device
from ._errors import Error, InvalidError
from ._memory import DTYPES, Array, as_array, dense_to_numpy, refuse_if_recorded, to_dense, to_map, to_numpy
from ._outputs import run_for
from ._records import Metadata, ValueInfo
from ._runtime import Runtime, default_runtime
from ._settings import Options, PathLike, Settings, path_text
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._native import Value


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


def _described(rows: list[dict[str, Any]]) -> tuple[ValueInfo, ...]:
    return tuple(ValueInfo(**row | {key: DTYPES.get(row[key]) for key in ("dtype", "key_dtype")}) for row in rows)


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

    @property
    def metadata(self) -> Metadata:
        return Metadata(**self._native.metadata())

    def default_value(self, name: str) -> Array:
        """A copy of an input's default."""
        return dense_to_numpy(self._native.default_value(name))

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        *,
        outputs: Iterable[str] | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Takes arrays by name, and returns each output as a NumPy array of its own.

        A sequence is a list, a map is a dict, and an optional with no value is None. Operator state starts afresh.
        `outputs` chooses some, and only what they need is computed or has to be fed. `out` gives arrays of the right
        type and shape to write outputs to, which are then the ones returned.
        """
        return self._run_on(self._native, feeds, outputs, out)

    def __call__(self, *positional: Any, **named: Any) -> Any:
        """Queues a run on tensors, by position or by name. It gives a Tensor, or a tuple for several outputs."""
        by_name = self._inputs[len(positional) :] if named else ()
        inputs = [*positional, *(named.pop(info.name, None) for info in by_name)]
        for name in named:
            reason = "is given twice" if name in self._inputs_by_name else "is not one of the model's"
            raise InvalidError(f"input {_quoted(name)} {reason}")
        device = device_of(inputs) or choose_device(inputs, None, self.runtime)
        dtypes = [info.dtype for info in self.inputs] + [None] * len(inputs)
        operands: list[Tensor | None] = [
            as_operand(given, device, dtype) for given, dtype in zip(inputs, dtypes, strict=False)
        ]
        operands += [None] * (len(self.inputs) - len(operands))
        outputs = _native.call_program(self._native, operands, _native.CallOptions(device, None, 0))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def context(self, *, carry: Mapping[str, str] | None = None) -> Context:
        """For runs that keep state from one to the next: that of operators, and the outputs that are carried.

        `carry` maps an output to the input that it becomes in the next call, as a KV cache does. Such an output is not
        returned, feeding its input starts it afresh, and a call that fails leaves it as it was.
        """
        return Context(self, carry)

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

    def weights(self) -> dict[str, Array]:
        """Copies of those, by name."""
        return {name: dense_to_numpy(value) for name, value in self._native.weights().items()}

    def with_weight_inputs(self, names: Iterable[str]) -> Program:
        """A Program that also takes these weights as inputs. Recording a call of it gives their gradients."""
        return Program(
            self._native.with_weight_inputs([names] if isinstance(names, str) else list(names)), self.runtime
        )

    def with_weights(self, weights: Mapping[str, Any]) -> Program:
        """A Program with some weights replaced by arrays or tensors of the same types and shapes."""
        values = {
            name: _native.value(given) if isinstance(given, Tensor) else to_dense(as_array(given))
            for name, given in weights.items()
        }
        return Program(self._native.with_weights(values), self.runtime)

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

    def _run_on(
        self,
        runner: _native.Program | _native.Context,
        feeds: Mapping[str, Any] | None,
        outputs: Iterable[str] | None,
        out: Mapping[str, Any] | None,
        carried: Container[str] = (),
    ) -> dict[str, Any]:
        if outputs is None and out is None:
            return self._results(runner.run(self._feeds(feeds)))
        names = [info.name for info in self._outputs if info.name not in carried] if outputs is None else outputs
        return run_for(runner, self._feeds(feeds), names, {} if out is None else out, self._runtime._native)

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
            if type(given) is np.ndarray and info.key_dtype is None:
                return to_dense(given)  # First, since a decoder may be fed a hundred arrays for each token.
            if info.key_dtype is not None and info.dtype is not None:
                if info.is_sequence and isinstance(given, list | tuple):
                    return _native.MapSequence.of([to_map(entries, info.key_dtype, info.dtype) for entries in given])
                return to_map(given, info.key_dtype, info.dtype)
            if info.is_sequence and isinstance(given, list | tuple):
                return [to_dense(as_array(element, info.dtype)) for element in given]
            if isinstance(given, _native.TensorBase):
                refuse_if_recorded(given, "run, which gives NumPy arrays")
                return _native.value(given)
            if is_on_device(given):
                return DeviceArray.of(given, self._runtime._native).as_dense()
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
        return {info.name: to_numpy(values[info.name]) for info in self._outputs if info.name in values}


class Context:
    """The memory and the state of a series of runs, from `Program.context`. Threads take turns."""

    def __init__(self, program: Program, carry: Mapping[str, str] | None = None) -> None:
        pairs = {} if carry is None else carry
        if not isinstance(pairs, Mapping) or not all(isinstance(name, str) for pair in pairs.items() for name in pair):
            raise TypeError(f"carry must be a dict from output names to input names, got {carry!r}")
        self._program = program
        self._carry = dict(pairs)
        self._native = program._native.make_context(self._carry)
        self._turns: dict[int, threading.Lock] = {}

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        *,
        outputs: Iterable[str] | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """As `Program.run`, but carried outputs are not returned, and their inputs need be fed only once."""
        with self._turn():
            return self._program._run_on(self._native, feeds, outputs, out, self._carry)

    def carried(self) -> dict[str, Any]:
        """Copies of what the carried inputs now hold, by name. Feeding them brings any Context to this state."""
        with self._turn():
            return {name: to_numpy(value) for name, value in self._native.carried().items()}

    def reset(self) -> None:
        """Forgets carried values and operator state, and starts random operators again from the seed."""
        with self._turn():
            self._native.reset()

    def _turn(self) -> threading.Lock:
        """A lock for each process, since a fork may leave the parent's taken."""
        return self._turns.setdefault(os.getpid(), threading.Lock())


def _bytes_of(buffer: Any) -> _native.Dense:
    if isinstance(buffer, np.ndarray):
        return to_dense(np.ravel(buffer).view(np.uint8))
    return to_dense(np.frombuffer(buffer, np.uint8))


def _load_options(
    external_data: PathLike | Mapping[str, Any] | None, initializers: Mapping[str, Any]
) -> _native.LoadOptions:
    buffers = external_data if isinstance(external_data, Mapping) else {}
    folder = "" if external_data is None or isinstance(external_data, Mapping) else path_text(external_data) or "."
    return _native.LoadOptions.of(
        folder,
        {path_text(location): _bytes_of(buffer) for location, buffer in buffers.items()},
        all(isinstance(buffer, bytes) for buffer in buffers.values()),
        {name: to_dense(as_array(given)) for name, given in initializers.items()},
    )


def load(
    model: PathLike | bytes | ModelProto,
    *,
    runtime: Runtime | None = None,
    external_data: PathLike | Mapping[str, Any] | None = None,
    initializers: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Program:
    """Compiles an ONNX model: a file, its bytes, or an `onnx.ModelProto`.

    With any setting it starts a runtime of its own. With none it uses `runtime`, or else the default one.
    `external_data` is the folder of the model's data files, or their contents by location. `initializers` replaces
    weights by name.
    """
    if any(value is not None or name not in Options.__annotations__ for name, value in options.items()):
        if runtime is not None:
            raise TypeError("give either a runtime or settings, since a runtime has its own")
        runtime = Runtime(**options)
    runtime = runtime or default_runtime()
    weights = _load_options(external_data, initializers or {})
    if isinstance(model, str | os.PathLike):
        path = path_text(model)
        return Program(runtime._native.load(path, weights), runtime, Path(path).absolute())
    if isinstance(model, bytes | bytearray | memoryview):
        return Program(runtime._native.load_bytes(bytes(model), weights), runtime)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model must be a path, bytes or an onnx.ModelProto, got {type(model).__name__}")
    return Program(runtime._native.load_bytes(model.SerializeToString(), weights), runtime)


def shapes(model: PathLike, **options: Unpack[Options]) -> dict[str, Any]:
    """Validates a model and infers its types, with no backend: what `tenon shapes --json` prints."""
    return dict(json.loads(_native.shapes(path_text(model), Settings.of(options).resolve())))
