"""Runs for some of a model's outputs, or into the caller's arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._device_memory import DeviceArray, is_on_device
from ._errors import InvalidError
from ._memory import DTYPES, Array, as_array, number_of, to_dense, to_numpy, why_unshareable

if TYPE_CHECKING:
    from ._native import Value


def _place(name: str) -> str:
    return f'output "{_native.printable(name)}"'


def _destination(name: str, given: Any) -> Array:
    """A view of the memory that the caller gave."""
    if isinstance(given, _native.TensorBase) or not hasattr(given, "__dlpack__"):
        raise TypeError(f"{_place(name)}: `out` takes NumPy or DLPack arrays, got {type(given).__name__}")
    array = as_array(given)
    if not array.flags.writeable:
        raise InvalidError(f"{_place(name)}: the array given for it is read-only")
    if array.dtype.kind in "US":
        raise InvalidError(f"{_place(name)}: {array.dtype} could cut its strings short; give an array of objects")
    return array


def _device_destination(name: str, given: Any, runtime: _native.Runtime) -> _native.Dense:
    array = DeviceArray.of(given, runtime)
    if obstacle := array.why_unshareable():
        raise InvalidError(f"{_place(name)}: the device cannot write to the tensor given for it: {obstacle}")
    return array.as_dense()


def _stand_in(destination: Array) -> Array:
    """For an array that the runtime cannot write to. The run then refuses a misfit, before it changes any state."""
    dtype = DTYPES[number_of(destination.dtype)]
    return np.full(destination.shape, "", dtype) if dtype.kind == "O" else np.empty(destination.shape, dtype)


def run_for(
    runner: _native.Program | _native.Context,
    feeds: dict[str, Value],
    names: Iterable[str],
    out: Mapping[str, Any],
    runtime: _native.Runtime,
) -> dict[str, Any]:
    if not isinstance(out, Mapping):
        raise TypeError(f"`out` must be a dict from output names to arrays, got {type(out).__name__}")
    chosen: dict[str, Value] = dict.fromkeys([names] if isinstance(names, str) else names)
    for name in (*chosen, *out):
        if not isinstance(name, str):
            raise TypeError(f"an output's name must be a string, got {name!r}")
        if name not in chosen:
            raise InvalidError(f"`out` has an array for {_place(name)}, which is not among the outputs of this run")
    chosen |= {name: _device_destination(name, given, runtime) for name, given in out.items() if is_on_device(given)}
    destinations = {name: _destination(name, given) for name, given in out.items() if chosen[name] is None}
    indirect = {name: _stand_in(array) for name, array in destinations.items() if why_unshareable(array)}
    values = runner.run_into(
        feeds, chosen | {name: to_dense(array) for name, array in (destinations | indirect).items()}
    )
    for name in indirect:
        destinations[name][...] = to_numpy(values[name])
    return {name: out[name] if name in out else to_numpy(values[name]) for name in chosen}
