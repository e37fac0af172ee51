"""OrtValue, which here holds what a Program takes and gives: a NumPy array, a list, a dict or None."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._memory import DTYPES, Array, dlpack_array, number_of, why_unshareable
from ._enums import OrtAllocatorType, OrtMemType
from ._metadata import type_string


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(
            f'there is no memory on "{device_type}": values are on "cpu", and Tenon moves them to its backends'
        )


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From ONNX's number or NumPy's type. It is one whose elements NumPy and ONNX lay out alike."""
    dtype = DTYPES.get(element_type if isinstance(element_type, int) else number_of(element_type))
    if dtype is None or why_unshareable(np.empty(1, dtype)):
        raise RuntimeError(f"memory cannot be bound to the element type {element_type}")
    return dtype


@dataclass(frozen=True)
class OrtDevice:
    """The host."""

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        require_host(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT


class OrtArenaCfg:
    """Tenon plans its own arenas, so the settings have no effect."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        pass


class OrtValue:
    def __init__(self, value: Any, data_type: str | None = None) -> None:
        self._value = value
        self._data_type = data_type or type_string(value.dtype)

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Shares the array's memory if it is contiguous."""
        require_host(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected a NumPy array, got {type(numpy_obj).__name__}")
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        """Takes the array's bits for elements of another type of the same size."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.dtype.itemsize:
            raise RuntimeError(f"{data.dtype} and {dtype} differ in size")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        require_host(device_type if memory_info is None else memory_info.name)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(dlpack_array(data))

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return self.has_value() and "seq(tensor" in self._data_type

    def is_sparse_tensor(self) -> bool:
        return False

    def data_type(self) -> str:
        return self._data_type

    def device_name(self) -> str:
        return "cpu"

    def numpy(self) -> Array:
        """The value's own memory."""
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError(f"the OrtValue holds {self._data_type if self.has_value() else 'nothing'}, not a tensor")
        return self._value

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        return number_of(self.numpy().dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def update_inplace(self, data: Array | OrtValue) -> None:
        source, target = data.numpy() if isinstance(data, OrtValue) else data, self.numpy()
        if not isinstance(source, np.ndarray):
            raise TypeError(f"expected a NumPy array or an OrtValue, got {type(data).__name__}")
        if source.size != target.size or source.dtype != target.dtype:
            raise RuntimeError(
                f"the OrtValue is {target.dtype}{list(target.shape)}, and the data {source.dtype}{list(source.shape)}"
            )
        target[...] = source.reshape(target.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
