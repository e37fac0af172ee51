"""Calls of operators by name, on tensors and on whatever can become one."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._device_memory import DeviceArray, device_holding, is_on_device
from ._errors import InvalidError
from ._memory import DTYPES, as_array, is_integral, is_literal, literal_array, number_of, to_dense
from ._runtime import Runtime, default_runtime, find_device
from ._symbolic import Size

_MOST_OUTPUTS = 1 << 20
_FLOAT32, _INT64, _FLOAT64 = (number_of(name) for name in ("float32", "int64", "float64"))


def device_of(operands: Iterable[object]) -> _native.Device | None:
    """That of the first tensor."""
    for operand in operands:
        if isinstance(operand, _native.TensorBase):
            return _native.device(operand)
    return None


def choose_device(operands: Sequence[object], name: str | None, runtime: Runtime | None) -> _native.Device:
    own = device_of(operands)
    if own is None and (foreign := next(filter(is_on_device, operands), None)) is not None:
        own = device_holding(foreign, (runtime or default_runtime())._native)
    if own is None or runtime is not None:
        return find_device(name or (own.name() if own else None), runtime)
    return _native.Device.of(own.runtime(), name) if name else own


def _items_within(given: object) -> Iterator[object]:
    """What nested lists hold, other than Python's numbers."""
    for item in given if isinstance(given, list | tuple) else ():
        if isinstance(item, list | tuple):
            yield from _items_within(item)
        elif not isinstance(item, int | float):
            yield item


def sizes_of(shape: int | Sequence[int]) -> list[int]:
    return [operator.index(size) for size in (shape if np.iterable(shape) else [shape])]


def has_symbols(given: object) -> bool:
    """Whether it is a symbolic size, or a list with one."""
    return isinstance(given, Size) or (
        isinstance(given, list | tuple) and any(isinstance(item, Size) for item in given)
    )


def _sizes_as_tensor(given: Any) -> Any:
    if not has_symbols(given):
        return given
    if isinstance(given, Size):
        return given.tensor
    parts = [item.tensor.reshape(1) if isinstance(item, Size) else [operator.index(item)] for item in given]
    return call("Concat", parts, {"axis": 0})


def as_operand(given: Any, device: _native.Device, literal_dtype: np.dtype[Any] | None = None) -> Any:
    """A Tensor, or None for None."""
    if given is None or isinstance(given, _native.TensorBase):
        return given
    if is_on_device(given):
        return DeviceArray.of(given, device.runtime()).as_tensor().to(device.name())
    if has_symbols(given):
        sizes = _sizes_as_tensor(given)
        return sizes if literal_dtype is None else sizes.astype(literal_dtype)
    if any(isinstance(item, _native.TensorBase) and _native.is_tracked(item) for item in _items_within(given)):
        raise InvalidError("gradients cannot pass through a list of tensors; join them with ops.Concat, or detach them")
    return _native.copy_in(to_dense(as_array(given, literal_dtype)), device)


def _literal_dtype(operand: _native.Operand, peers: list[Any], first: Any) -> np.dtype[Any]:
    """The type for plain Python numbers. `peers` are the inputs that must have one type, these numbers among them."""
    for peer in peers:
        if isinstance(peer, _native.TensorBase):
            return DTYPES[_native.dtype(peer)]
    for peer in peers:
        if not is_literal(peer):
            return as_array(peer).dtype
    natural = [number_of(literal_array(peer).dtype) for peer in peers]
    if _FLOAT32 in natural and first is not None and not is_integral(first.dtype):
        natural.insert(0, number_of(first.dtype))
    natural.sort(key=lambda number: is_integral(DTYPES[number]))
    allowed = operand[2]
    candidates = (*natural, _INT64, _FLOAT32, _FLOAT64, *DTYPES)
    return DTYPES[next((number for number in candidates if allowed >> number & 1), natural[0])]


def _converted(op: str, inputs: Sequence[Any], device: _native.Device, version: int) -> list[Any]:
    _, operands, is_variadic, _ = _native.describe_operator(device, op, version)
    if is_variadic:
        if any(hasattr(item, "__dlpack__") for given in inputs[len(operands) - 1 :] for item in _items_within(given)):
            raise TypeError(f"{op} takes each input as an argument of its own; spread a list of them with *")
        operands += [operands[-1]] * (len(inputs) - len(operands))
    inputs = [as_operand(given, device) if is_on_device(given) else given for given in inputs]
    first: Any = next((given for given in inputs if isinstance(given, _native.TensorBase)), None)
    pairs = list(zip(inputs, operands, strict=False))
    converted = []
    for given, operand in pairs:
        _, variable, _, is_sequence = operand
        if is_sequence and isinstance(given, list | tuple):
            converted.append(_native.copy_in([to_dense(as_array(element)) for element in given], device))
        elif is_literal(given):
            peers = [peer for peer, other in pairs if variable and other[1] == variable and peer is not None]
            converted.append(as_operand(given, device, _literal_dtype(operand, peers or [given], first)))
        else:
            converted.append(as_operand(given, device))
    # The runtime says what is wrong with too many inputs.
    return converted + [as_operand(given, device) for given in inputs[len(operands) :]]


def _attribute(name: str, value: Any) -> _native.Attribute:
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, np.dtype | type):
        return number_of(value)
    if isinstance(value, list | tuple | range):
        if all(isinstance(item, numbers.Integral) for item in value):
            return [int(item) for item in value]
        if all(isinstance(item, numbers.Real) for item in value):
            return [float(item) for item in value]
        if all(isinstance(item, str | bytes) for item in value):
            return list(value)
    elif hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        return to_dense(as_array(value))
    raise TypeError(f'attribute "{name}" must be a number, a string, a list of either, a type or an array: {value!r}')


def call(
    op: str,
    inputs: Sequence[Any] = (),
    attributes: Mapping[str, Any] | None = None,
    *,
    outputs: int | None = None,
    out: _native.TensorBase | Sequence[_native.TensorBase | None] | None = None,
    accumulate: bool = False,
    device: str | None = None,
    runtime: Runtime | None = None,
    state: _native.OperatorState | None = None,
    version: int | None = None,
) -> Any:
    """Calls an operator, and gives a Tensor or a tuple of them. An omitted input or attribute is None.

    `outputs` says how many to make; by default, those that are not optional. `out` gives tensors to write to instead,
    or with `accumulate` to add to. `version` is an opset, by default 27, or the version of a plugin's domain.
    """
    is_usual = out is None and outputs is None and device is None and runtime is None and state is None
    if (
        is_usual
        and version is None
        and not accumulate
        and (result := _native.call_plainly(op, inputs, attributes)) is not None
    ):
        return result
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"the inputs of {op} must be a list, got {type(inputs).__name__}")
    targets = [] if out is None else list(out) if isinstance(out, list | tuple) else [out]
    if not all(target is None or isinstance(target, _native.TensorBase) for target in targets):
        raise TypeError("`out` takes tensors; tenon.from_numpy makes one that writes to a NumPy array")
    if outputs is not None and (not 1 <= outputs <= _MOST_OUTPUTS or targets):
        raise InvalidError(f"`outputs` must be from 1 to {_MOST_OUTPUTS}, and cannot go with `out`")
    if accumulate and not targets:
        raise InvalidError("`accumulate` needs `out`")
    inputs = [_sizes_as_tensor(given) for given in inputs]
    place = choose_device((*inputs, *targets), device, runtime)
    if not all(given is None or isinstance(given, _native.TensorBase) for given in inputs):
        inputs = _converted(op, inputs, place, version or 0)
    named = {name: _attribute(name, value) for name, value in (attributes or {}).items() if value is not None}
    is_placed = device is None and runtime is None and (any(given is not None for given in inputs) or bool(targets))
    options = _native.CallOptions(None if is_placed else place, state, version or 0)
    if targets:
        _native.call_into(op, inputs, named, options, targets, accumulate)  # type: ignore[arg-type]
        return out
    results = _native.call(op, inputs, named, options, outputs or 0)
    return results[0] if len(results) == 1 and outputs is None else tuple(results)
