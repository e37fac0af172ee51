"""The ways to make a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._calls import as_operand, call, has_symbols, sizes_of
from ._device_memory import DeviceArray, is_on_device
from ._errors import InvalidError
from ._memory import (
    DLPACK_HOST_TYPES,
    DTYPES,
    Array,
    Imported,
    as_array,
    capsule_of,
    literal_array,
    number_of,
    to_dense,
    why_unshareable,
)
from ._runtime import Runtime, find_device
from ._tensor import Storage, Tensor, storage_named


def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
    copy: bool | None = True,
    runtime: Runtime | None = None,
) -> Tensor:
    """A tensor with the elements of a NumPy array, a DLPack tensor, a SciPy sparse matrix, or Python numbers and lists.

    It has a copy of them. With `copy=None` it shares their memory if it can, and with `copy=False` it must.
    Python floats become float32. A DLPack tensor on a device stays there, unless `device` is given.
    """
    place = find_device(device, runtime)
    wanted = None if dtype is None else DTYPES[number_of(dtype)]
    if hasattr(data, "tocsr"):
        if copy is False:
            raise InvalidError("a sparse matrix cannot be shared without a copy")
        made = _from_scipy(data if wanted is None else data.astype(wanted), place)
    elif is_on_device(data):
        made = _from_device(DeviceArray.of(data, place.runtime()), wanted, place if device else None, copy)
    else:
        is_view = copy is not True and isinstance(data, Tensor)
        made = _from_array(np.asarray(data, copy=copy) if is_view else as_array(data, wanted), wanted, place, copy)
    return made.requires_grad_() if requires_grad else made


def _from_array(array: Array, wanted: np.dtype[Any] | None, place: _native.Device, copy: bool | None) -> Tensor:
    if wanted is not None and number_of(array.dtype) != number_of(wanted):
        if copy is False:
            raise InvalidError(f"{array.dtype} cannot become {wanted} without a copy")
        return _native.copy_in(to_dense(array.astype(str if wanted.kind == "O" else wanted)), place)
    if not copy:
        obstacle = why_unshareable(array) if place.name() == "cpu" else f"the tensor is to be on {place.name()}"
        if obstacle is None:
            return _native.borrow(to_dense(array), place.runtime())
        if copy is False:
            raise InvalidError(f"the array cannot be shared without a copy: {obstacle}")
    return _native.copy_in(to_dense(array), place)


def _from_device(
    array: DeviceArray, wanted: np.dtype[Any] | None, place: _native.Device | None, copy: bool | None
) -> Tensor:
    target = (place or array.device).name()
    made = array.as_tensor(None if copy and target != array.device.name() else copy)
    if copy is False and (made.device != target or (wanted is not None and wanted != made.dtype)):
        raise InvalidError(
            f"{made._description()} cannot become {made.dtype if wanted is None else wanted} on {target} without a copy"
        )
    result: Tensor = (made if wanted is None or wanted == made.dtype else made.astype(wanted)).to(target)
    return result


def _from_scipy(matrix: Any, place: _native.Device) -> Tensor:
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    parts = (as_operand(part, place) for part in (matrix.data, matrix.indices, matrix.indptr))
    return _native.csr(matrix.shape, *parts)


def from_numpy(array: Array, /, *, copy: bool | None = None, runtime: Runtime | None = None) -> Tensor:
    """A tensor in the array's own memory, or in a copy if that is read-only or not contiguous.

    Calls that use shared memory end before they return, so between calls it is yours to read and write.
    """
    return tensor(array, device="cpu", copy=copy, runtime=runtime)


def from_dlpack(
    source: Any, /, *, device: str | None = None, copy: bool | None = None, runtime: Runtime | None = None
) -> Tensor:
    """As `from_numpy`, for an object with `__dlpack__`, or a capsule, wherever it is. Another `device` gets a copy.

    On a device, calls that use shared memory do not wait, but keep order with your stream: see `lent_stream`.
    """
    place = find_device(device or "cpu", runtime)
    if is_on_device(source) or (isinstance(source, Tensor) and source.device != "cpu"):
        array = DeviceArray.of(source, place.runtime())
    elif (imported := Imported(capsule_of(source))).device[0] in DLPACK_HOST_TYPES:
        return tensor(imported.as_numpy(), device=device or "cpu", copy=copy, runtime=runtime)
    else:
        array = DeviceArray(imported, place.runtime())
    return _from_device(array, None, place if device else None, copy)


def full(
    shape: int | Sequence[int],
    value: float,
    dtype: DTypeLike = "float32",
    *,
    device: str | None = None,
    runtime: Runtime | None = None,
) -> Tensor:
    if has_symbols(shape):
        sizes = list(shape) if np.iterable(shape) else [shape]
        filled: Tensor = call("ConstantOfShape", [sizes], {"value": literal_array([value], DTYPES[number_of(dtype)])})
        return filled if device is None else filled.to(device)
    number, place = number_of(dtype), find_device(device, runtime)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
        return _native.full(number, sizes_of(shape), float(value), place)
    return _from_array(np.broadcast_to(literal_array(value, DTYPES[number]), shape), DTYPES[number], place, True)


def zeros(
    shape: int | Sequence[int],
    dtype: DTypeLike = "float32",
    *,
    storage: Storage = "dense",
    device: str | None = None,
    runtime: Runtime | None = None,
) -> Tensor:
    if has_symbols(shape):
        return full(shape, 0, dtype, device=device, runtime=runtime)
    return _native.zeros(storage_named(storage), number_of(dtype), sizes_of(shape), find_device(device, runtime))


def ones(
    shape: int | Sequence[int],
    dtype: DTypeLike = "float32",
    *,
    device: str | None = None,
    runtime: Runtime | None = None,
) -> Tensor:
    return full(shape, 1, dtype, device=device, runtime=runtime)
