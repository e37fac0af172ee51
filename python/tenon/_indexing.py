"""`tensor[key]` and `tensor[key] = value` with NumPy's meaning, written as operators, so that they can be traced.

The native type serves the commonest reads by itself: integers and slices, on a tensor that nothing watches.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._arithmetic import cast
from ._calls import as_operand, call
from ._symbolic import Size

_FAR = 2**63 - 1
_WHOLE = slice(None)


@dataclass
class _Key:
    """An index with its ellipsis and masks spelled out."""

    #: None for a new axis, and for each of the tensor's axes a slice, an int, or a tensor of indices.
    items: list[Any]
    #: Whether the axes of the indices come first in the result, as they do if anything stands between two of them.
    is_scattered: bool

    @property
    def has_arrays(self) -> bool:
        return any(map(_is_array, self.items))


def _is_array(item: Any) -> bool:
    """A traced tensor of unknown rank may be one."""
    return (isinstance(item, _native.TensorBase) and not _native.has_rank(item)) or getattr(item, "ndim", 0) > 0


def _is_index(item: Any) -> bool:
    return item is not None and not isinstance(item, slice)


def _is_mask(item: Any) -> bool:
    return hasattr(item, "dtype") and item.dtype == bool


def _parsed(item: Any) -> Any:
    """Lists become arrays, and the integers of NumPy become Python's."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, Size):
        item = item.tensor
    elif not isinstance(item, _native.TensorBase):
        item = np.asarray(item)
        item = item.astype(np.int64) if item.size == 0 and item.dtype != bool else item
    if item.dtype.kind not in "biu" or (item.dtype == bool and item.ndim == 0):
        raise IndexError(
            f"an index takes integers, slices, None, ..., and arrays of integers or bools, not {item.dtype}"
        )
    return int(item) if isinstance(item, np.ndarray) and item.ndim == 0 else item


def _checked(index: Any, axis: int, size: Any, device: _native.Device) -> Any:
    """An int, or a tensor of int64. Indices that are deferred or on a device are checked by their kernel."""
    is_tensor = isinstance(index, _native.TensorBase)
    if isinstance(size, int) and (not is_tensor or (index.device == "cpu" and not _native.is_deferred(index))):
        numbers = index.numpy(copy=True) if is_tensor else np.asarray(index)
        for end in (int(numbers.min()), int(numbers.max())) if numbers.size else ():
            if not -size <= end < size:
                raise IndexError(f"index {end} is out of range for axis {axis} of size {size}")
    return index if isinstance(index, int) else cast(_on(device, index), np.int64)


def _on(device: _native.Device, array: Any) -> Any:
    is_tensor = isinstance(array, _native.TensorBase)
    return array.to(device.name()) if is_tensor else as_operand(array, device)


def _require_fit(mask: Any, sizes: tuple[Any, ...]) -> None:
    pairs = zip(mask.shape, sizes, strict=True)
    if any(isinstance(own, int) and isinstance(size, int) and own != size for own, size in pairs):
        raise IndexError(f"a mask of shape {mask.shape} does not fit axes of the sizes {sizes}")


def _items_of(key: Any) -> list[Any]:
    return [_parsed(item) for item in (key if isinstance(key, tuple) else [key])]


def _axis_count(items: list[Any]) -> int:
    return sum(item.ndim if _is_mask(item) else item is not None and item is not Ellipsis for item in items)


def _spelled_out(given: list[Any], shape: tuple[Any, ...], device: _native.Device) -> _Key:
    count = _axis_count(given)
    ellipses = sum(item is Ellipsis for item in given)
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    if count > len(shape):
        raise IndexError(f"there are {count} indices for a tensor of rank {len(shape)}")

    items: list[Any] = []
    for item in given if ellipses else [*given, Ellipsis]:
        axis = sum(earlier is not None for earlier in items)
        if item is Ellipsis:
            items += [_WHOLE] * (len(shape) - count)
        elif _is_mask(item):
            _require_fit(item, shape[axis : axis + item.ndim])
            places = call("NonZero", [_on(device, item)])
            items += [call("Gather", [places, row]) for row in range(item.ndim)]
        else:
            items.append(_checked(item, axis, shape[axis], device) if _is_index(item) else item)
    positions = [position for position, item in enumerate(given) if item is not Ellipsis and _is_index(item)]
    return _Key(items, bool(positions) and positions[-1] - positions[0] >= len(positions))


def _bounds(part: slice) -> tuple[Any, Any, int]:
    def bound(given: Any, default: int) -> Any:
        return (
            default
            if given is None
            else given
            if isinstance(given, Size)
            else max(-_FAR, min(operator.index(given), _FAR))
        )

    step = bound(part.step, 1)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    first, last = (0, _FAR) if step > 0 else (_FAR, -_FAR)
    return bound(part.start, first), bound(part.stop, last), step


def _sliced(tensor: Any, parts: dict[int, slice]) -> Any:
    bounds = {axis: _bounds(part) for axis, part in parts.items() if _cuts(part)}
    # Going backwards from before the first element, Slice takes that one and Python none. Going forwards, they agree.
    if turned := {
        axis: (-1 - start, -1 - stop, -step)
        for axis, (start, stop, step) in bounds.items()
        if step < 0 and (isinstance(start, Size) or start < 0)
    }:
        tensor = _sliced(tensor, dict.fromkeys(turned, slice(None, None, -1)))
    if not bounds:
        return tensor
    starts, stops, steps = zip(*(bounds | turned).values(), strict=True)
    return call("Slice", [tensor, starts, stops, list(bounds), steps])


def _stacked(indices: list[Any], device: _native.Device) -> Any:
    """Broadcast together and joined along a new last axis, as GatherND and ScatterND take them."""
    columns = [call("Unsqueeze", [as_operand(index, device), [-1]]) for index in indices]
    if len(columns) == 1:
        return columns[0]
    try:
        shape = call("Shape", [call("Max", columns)])
    except ValueError:
        shapes = ", ".join(str(getattr(index, "shape", ())) for index in indices)
        raise IndexError(f"indices of the shapes {shapes} do not broadcast") from None
    return call("Concat", [call("Expand", [column, shape]) for column in columns], {"axis": -1})


def _gathered(tensor: Any, key: _Key) -> Any:
    """For several indices, of which one at least is an array. `tensor` has an axis for each item of the key."""
    indices = {axis: item for axis, item in enumerate(key.items) if _is_index(item)}
    others = [axis for axis in range(len(key.items)) if axis not in indices]
    places = _stacked(list(indices.values()), _native.device(tensor))
    result = call("GatherND", [_permuted(tensor, [*indices, *others]), places])
    rank, before = places.ndim - 1, 0 if key.is_scattered else min(indices)
    return _permuted(result, [*range(rank, rank + before), *range(rank), *range(rank + before, rank + len(others))])


def _permuted(tensor: Any, order: list[int]) -> Any:
    return tensor if order == sorted(order) else call("Transpose", [tensor], {"perm": order})


def _selected(tensor: Any, key: _Key, *, is_from_end: bool = False) -> Any:
    """The key is for the tensor's first axes, or for its last."""

    def by_axis(items: list[Any]) -> dict[int, Any]:
        return dict(enumerate(items, -len(items) if is_from_end else 0))

    own = by_axis([item for item in key.items if item is not None])
    result = _sliced(tensor, {axis: item for axis, item in own.items() if isinstance(item, slice)})
    if new_axes := [axis for axis, item in by_axis(key.items).items() if item is None]:
        result = call("Unsqueeze", [result, new_axes])
    indices = [(axis, item) for axis, item in by_axis(key.items).items() if _is_index(item)]
    if key.has_arrays and len(indices) > 1:
        return _gathered(result, key)
    # In this order, dropping an axis does not move those that are still to go.
    for axis, index in indices if is_from_end else reversed(indices):
        result = call("Gather", [result, index], {"axis": axis})
    return result


def _selected_without_rank(tensor: Any, items: list[Any]) -> Any:
    """What stands before the ellipsis, and then what stands after it."""
    split = next((position for position, item in enumerate(items) if item is Ellipsis), len(items))
    for part, is_from_end in ((items[:split], False), (items[split + 1 :], True)):
        key = _spelled_out(part, (None,) * _axis_count(part), _native.device(tensor))
        if key.has_arrays and sum(map(_is_index, items)) > 1 + (split < len(items)):
            raise IndexError("several indices with an array among them need a tensor whose rank the trace can tell")
        tensor = _selected(tensor, key, is_from_end=is_from_end)
    return tensor


def indexed(tensor: Any, given: Any) -> Any:
    items = _items_of(given)
    if _native.has_rank(tensor):
        result = _selected(tensor, _spelled_out(items, tensor.shape, _native.device(tensor)))
    else:
        result = _selected_without_rank(tensor, items)
    result = call("Identity", [result]) if result is tensor else result
    _native.note_part_of(result, tensor, not any(map(_is_array, items)))
    return result


def _coordinates(tensor: Any, key: _Key) -> Any:
    """For ScatterND: where each element of `tensor[key]` lies. Whole axes at the end are left to it."""
    items, device = list(key.items), _native.device(tensor)
    while sum(item is not None for item in items) > 1 and isinstance(items[-1], slice) and not _cuts(items[-1]):
        items.pop()
    rank = max((getattr(item, "ndim", 0) for item in items if _is_index(item)), default=0)
    # The result has an axis for each slice and None, and those of the indices in one place among them.
    count = sum(not _is_index(item) for item in items)
    first = next((position for position, item in enumerate(items) if _is_index(item)), 0)
    before = 0 if key.is_scattered else first
    own, seen, coordinates = iter(tensor.shape), 0, []
    for item in items:
        size = next(own) if item is not None else 1
        if _is_index(item):
            along, after = as_operand(item, device), count - before
        else:
            after = count - seen - 1 + (rank if seen < before else 0)
            seen += 1
            if item is None:
                continue
            along = _sliced(call("Range", [as_operand(0, device), size, 1]), {0: item})
        ones = [*range(count + rank - after - along.ndim), *range(-after, 0)]
        coordinates.append(call("Unsqueeze", [along, ones]) if ones else along)
    return _stacked(coordinates, device)


def _cuts(part: slice) -> bool:
    return part.start is not None or part.stop is not None or part.step is not None


def _spread(value: Any, shape: tuple[Any, ...]) -> Any:
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = call("Squeeze", [value, [0]])
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if value.ndim > len(shape) or any(
        isinstance(own, int) and isinstance(size, int) and own not in (1, size) for own, size in pairs
    ):
        raise ValueError(f"a value of shape {value.shape} cannot be assigned to a part of shape {shape}")
    return call("Expand", [value, shape or np.empty(0, np.int64)])


def assign_part(tensor: Any, given: Any, value: Any) -> None:
    device = _native.device(tensor)
    value = cast(
        _on(device, value if hasattr(value, "dtype") else as_operand(value, device, tensor.dtype)), tensor.dtype
    )
    if _is_mask(given) and given.ndim == tensor.ndim and value.ndim == 0:
        _require_fit(given, tensor.shape)
        call("Where", [_on(device, given), value, tensor], out=tensor)
        return
    key = _spelled_out(_items_of(given), tensor.shape, device)
    if all(item is None for item in key.items):
        tensor.assign(_spread(value, ()))
        return
    coordinates = _coordinates(tensor, key)
    shape = (*coordinates.shape[:-1], *tensor.shape[coordinates.shape[-1] :])
    call("ScatterND", [tensor, coordinates, _spread(value, shape)], out=tensor)
