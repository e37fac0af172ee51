"""`tensor[...]`, written as operators that need no sizes, so that it also works in a trace."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from . import _native
from ._calls import as_operand, call

_FAR = 2**63 - 1


def _axes(items: list[Any], ellipsis: int, counts: list[bool]) -> list[int]:
    """Each item's axis among those that count. After the ellipsis, they are counted from the end."""
    return [sum(counts[:place]) if place < ellipsis else -sum(counts[place:]) for place in range(len(items))]


def _bounds(part: slice) -> tuple[int, int, int]:
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    first, last = (0, _FAR) if step > 0 else (_FAR, -_FAR)
    start = first if part.start is None else operator.index(part.start)
    stop = last if part.stop is None else operator.index(part.stop)
    return max(-_FAR, min(start, _FAR)), max(-_FAR, min(stop, _FAR)), max(-_FAR, min(step, _FAR))


def _sliced(tensor: Any, bounds: dict[int, tuple[int, int, int]]) -> Any:
    if not bounds:
        return tensor
    # Going backwards from before the first element, Slice takes that one and Python none. Going forwards, they agree.
    if turned := {axis: (~start, ~stop, -step) for axis, (start, stop, step) in bounds.items() if max(start, step) < 0}:
        return _sliced(_sliced(tensor, dict.fromkeys(turned, _bounds(slice(None, None, -1)))), bounds | turned)
    starts, stops, steps = zip(*bounds.values(), strict=True)
    return call("Slice", [tensor, starts, stops, list(bounds), steps])


def _is_integer(item: Any) -> bool:
    return hasattr(item, "__index__") and not isinstance(item, bool) and getattr(item, "ndim", 0) == 0


def _by_array(tensor: Any, key: Any) -> Any:
    is_empty_list = isinstance(key, list) and not key
    indices = as_operand(np.empty(0, np.int64) if is_empty_list else key, _native.device(tensor))
    if indices.dtype.kind == "b":
        return call("GatherND", [tensor, call("Transpose", [call("NonZero", [_same_start(tensor, indices)])])])
    return call("Gather", [tensor, indices])


def _same_start(tensor: Any, mask: Any) -> Any:
    if mask.ndim == 0 or mask.shape != tensor.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit a tensor of shape {tensor.shape}")
    return mask


def indexed(tensor: Any, key: Any) -> Any:
    if isinstance(key, list | _native.TensorBase) or getattr(key, "ndim", 0) > 0:
        return _by_array(tensor, key)
    items = list(key) if isinstance(key, tuple) else [key]
    for item in items:
        if not (item is None or item is Ellipsis or isinstance(item, slice) or _is_integer(item)):
            raise IndexError("an index is integers, slices, None and ..., or one array alone; ops.Gather does more")
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")
    ellipsis = next((place for place, item in enumerate(items) if item is Ellipsis), len(items))
    items = [item for item in items if item is not Ellipsis]
    count = sum(item is not None for item in items)
    if not _native.is_deferred(tensor) and count > tensor.ndim:
        raise IndexError(f"there are {count} indices for a tensor of rank {tensor.ndim}")

    read = zip(items, _axes(items, ellipsis, [item is not None for item in items]), strict=True)
    placed = [(item, axis) for item, axis in read if item is not None]
    for item, axis in placed if not _native.is_deferred(tensor) else ():
        if not isinstance(item, slice) and not -tensor.shape[axis] <= operator.index(item) < tensor.shape[axis]:
            raise IndexError(f"index {item} is out of range for axis {axis % tensor.ndim} of size {tensor.shape[axis]}")
    result = _sliced(tensor, {axis: _bounds(item) for item, axis in placed if isinstance(item, slice)})
    # Going from the middle outwards, dropping an axis does not move those that are still to go.
    for item, axis in sorted(placed, key=lambda pair: -abs(pair[1] + 0.5)):
        if not isinstance(item, slice):
            result = call("Gather", [result, operator.index(item)], {"axis": axis})
    made = zip(items, _axes(items, ellipsis, [not _is_integer(item) for item in items]), strict=True)
    if new_axes := [axis for item, axis in made if item is None]:
        result = call("Unsqueeze", [result, new_axes])
    return call("Identity", [result]) if result is tensor else result
