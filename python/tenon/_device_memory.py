"""Other libraries' tensors on a device, which DLPack passes with no copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._errors import InvalidError
from ._memory import DLPACK_HOST_TYPES, Imported, capsule_of, number_of


def is_on_device(given: object) -> bool:
    """Whether it is another library's tensor, and is not in host memory."""
    locate = None if isinstance(given, np.ndarray | _native.TensorBase) else getattr(given, "__dlpack_device__", None)
    return locate is not None and locate()[0] not in DLPACK_HOST_TYPES


def device_holding(source: Any, runtime: _native.Runtime) -> _native.Device:
    kind, number = source.__dlpack_device__()
    return _native.find_dlpack_device(runtime, (int(kind), number))


class DeviceArray:
    """The memory of a DLPack tensor on one of a runtime's devices, once it is in order on the app's stream."""

    def __init__(self, imported: Imported, runtime: _native.Runtime) -> None:
        self._memory = imported
        self._number = number_of(imported.dtype)
        self.device = _native.find_dlpack_device(runtime, imported.device)

    @classmethod
    def of(cls, source: Any, runtime: _native.Runtime) -> DeviceArray:
        stream = _native.app_stream(device_holding(source, runtime))
        return cls(Imported(capsule_of(source, stream or None)), runtime)

    def why_unshareable(self) -> str | None:
        """What keeps the runtime from reading and writing it where it lies."""
        return "it is read-only" if self._memory.is_read_only else self._why_unreadable()

    def as_tensor(self, copy: bool | None = None) -> Any:
        """A copy, if there has to be one, is made on the device."""
        obstacle = self.why_unshareable()
        if obstacle and copy is False:
            raise InvalidError(f"the tensor cannot be shared without a copy: {obstacle}")
        if not obstacle and not copy:
            return _native.borrow(self.as_dense(), self.device.runtime())
        memory = self._memory
        if self._is_dense(list(range(len(memory.shape)))):
            return self._copy(memory.shape)
        order = sorted(range(len(memory.shape)), key=lambda axis: -memory.strides[axis])
        if self._is_dense(order):
            return self._copy([memory.shape[axis] for axis in order]).transpose(np.argsort(order).tolist())
        steps = (np.arange(size) * stride for size, stride in zip(memory.shape, memory.strides, strict=True))
        offsets = np.asarray(sum(np.ix_(*steps)))
        first = int(offsets.min())
        return self._copy([int(offsets.max()) - first + 1], first)[offsets - first]

    def as_dense(self) -> _native.Dense:
        """For a run, which takes read-only memory too."""
        if self._why_unreadable():
            return _native.share_device_memory(self.as_tensor(), _native.app_stream(self.device))
        memory = self._memory
        where = memory.address, memory.owner, memory.is_read_only
        return _native.borrow_device_memory(self.device, self._number, memory.shape, *where)

    def _why_unreadable(self) -> str | None:
        if not self._is_dense(list(range(len(self._memory.shape)))):
            return "it is not contiguous"
        if self._memory.address % _native.device_alignment and 0 not in self._memory.shape:
            return f"its address is not a multiple of {_native.device_alignment}"
        return None

    def _is_dense(self, order: list[int]) -> bool:
        """Whether it is row-major once its axes are put in this order."""
        sizes = [self._memory.shape[axis] for axis in order]
        return 0 in sizes or all(
            sizes[position] == 1 or self._memory.strides[axis] == math.prod(sizes[position + 1 :])
            for position, axis in enumerate(order)
        )

    def _copy(self, shape: Sequence[int], first: int = 0) -> Any:
        address = self._memory.address + first * self._memory.dtype.itemsize
        return _native.copy_device_memory(self.device, self._number, shape, address, self._memory.owner)
