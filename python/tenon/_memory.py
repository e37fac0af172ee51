"""NumPy arrays and DLPack tensors as the runtime's dense tensors, and back."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import InvalidError, UnsupportedError

Array: TypeAlias = NDArray[Any]
#: What a model takes and gives: an array, a map, a sequence of either, or an optional with no value.
Value: TypeAlias = Array | list[Array] | dict[Any, Any] | list[dict[Any, Any]] | None

_LISTED = """
    float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64 complex64 complex128 bfloat16
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2
    float6_e2m3fn float6_e3m2fn
"""
_NAMES = dict(enumerate(_LISTED.split(), 1))
_NUMBERS_BY_NAME = {name: number for number, name in _NAMES.items()}
_STRING = _NUMBERS_BY_NAME["object"]
#: Of NumPy's own types, which are listed first.
_NUMBERS = {np.dtype(name): number for number, name in _NAMES.items() if number < _NUMBERS_BY_NAME["bfloat16"]}


class _DTypes(Mapping[int, np.dtype[Any]]):
    """ml_dtypes is slow to import, so that waits until one of its types is asked for."""

    @staticmethod
    @functools.cache
    def __getitem__(number: int) -> np.dtype[Any]:
        name = _NAMES[number]
        return np.dtype(name if number <= len(_NUMBERS) else getattr(importlib.import_module("ml_dtypes"), name))

    def __iter__(self) -> Iterator[int]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


#: By ONNX's numbers. Strings are objects.
DTYPES = _DTypes()
#: NumPy gives each of these elements a byte, and the runtime packs them, low bits first.
_PACKED_BITS = {
    _NUMBERS_BY_NAME[name]: bits
    for bits, names in {2: "uint2 int2", 4: "uint4 int4 float4_e2m1fn", 6: "float6_e2m3fn float6_e3m2fn"}.items()
    for name in names.split()
}
#: The runtime's names, where they are not NumPy's.
_OWN_NAMES = {"string": "object", "float8_e8m0": "float8_e8m0fnu"} | {
    name: f"{name}fn" for name in ("float4_e2m1", "float6_e2m3", "float6_e3m2")
}
DLPACK_HOST = (1, 0)
#: The others are kinds of pinned memory.
DLPACK_HOST_TYPES = (1, 3, 11)


def _exact_number(dtype: np.dtype[Any]) -> int | None:
    if number := _NUMBERS.get(dtype):
        return number
    number = _NUMBERS_BY_NAME.get(dtype.name)
    return number if number and DTYPES[number] == dtype else None


def number_of(dtype: DTypeLike) -> int:
    if isinstance(dtype, str) and (named := _NUMBERS_BY_NAME.get(_OWN_NAMES.get(dtype, dtype))):
        return named
    resolved = np.dtype(dtype)
    if resolved.kind in "UST":
        return _STRING
    number = _exact_number(resolved) or _exact_number(resolved.newbyteorder("="))
    if number is None:
        raise UnsupportedError(f"the element type {resolved} is not supported")
    return number


def is_integral(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or "int" in dtype.name


def is_literal(data: object) -> bool:
    """Whether it is written in plain Python, and so has no element type of its own."""
    return isinstance(data, int | float | complex | str | bytes | list | tuple | range) and not isinstance(
        data, np.generic
    )


def literal_array(data: object, dtype: np.dtype[Any] | None = None) -> Array:
    """Floats are float32 unless a type is given. An integer type must hold the numbers exactly."""
    given = np.asarray(data)
    if given.dtype.kind in "USO":
        # NumPy's own string types drop the zeros at a string's end, and turn numbers among strings into text.
        return np.asarray(data, object)
    if dtype is None or dtype.kind == "O" or given.dtype.kind == "c":
        is_plain = given.dtype == np.float64 and not _starts_with_array(data)
        return given.astype(np.float32) if is_plain else given
    with np.errstate(invalid="ignore"):
        converted = given.astype(dtype)
    if is_integral(dtype) and np.any(wrong := converted.astype(object) != given.astype(object)):
        raise InvalidError(f"{dtype} cannot hold the number {given[wrong].flat[0]}")
    return converted


def _starts_with_array(data: object) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return not is_literal(data)


class Imported:
    """The memory of a DLPack capsule, which this keeps alive. Its strides are in elements."""

    def __init__(self, capsule: object) -> None:
        self.owner, self.address, number, shape, strides, self.is_read_only, self.device = _native.import_dlpack(
            capsule
        )
        self.dtype, self.shape, self.strides = DTYPES[number], tuple(shape), tuple(strides)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address, self.is_read_only),
            "typestr": f"|V{self.dtype.itemsize}",
            "shape": self.shape,
            "strides": tuple(stride * self.dtype.itemsize for stride in self.strides),
        }

    def as_numpy(self) -> Array:
        if self.device[0] not in DLPACK_HOST_TYPES:
            raise InvalidError("this needs a tensor in host memory, and was given one on a device")
        return np.empty(self.shape, self.dtype) if 0 in self.shape else np.asarray(self).view(self.dtype)


def capsule_of(source: Any, stream: int | None = None) -> object:
    """Of an object with `__dlpack__`. Anything else is taken for a capsule."""
    if not hasattr(source, "__dlpack__"):
        return source
    options = {} if stream is None else {"stream": stream}
    try:
        return source.__dlpack__(max_version=(1, 1), **options)
    except TypeError:
        return source.__dlpack__(**options)


def dlpack_array(source: Any) -> Array:
    """A view of the memory of an object with `__dlpack__`, or of a capsule. NumPy's own import has no bfloat16."""
    return Imported(capsule_of(source)).as_numpy()


def refuse_if_recorded(tensor: _native.TensorBase, reader: str) -> None:
    """For whatever takes a tensor's elements off the tape without being asked to in so many words."""
    if _native.is_tracked(tensor) and _native.is_recording():
        raise InvalidError(
            f"no gradient flows through {reader}; use tenon.ops or program(tensor), or else detach() the tensor"
        )


def as_array(data: Any, literal_dtype: np.dtype[Any] | None = None) -> Array:
    """Shares the memory of whatever has some."""
    if isinstance(data, np.ndarray):
        if type(data) is not np.ndarray and np.ma.is_masked(data):
            raise InvalidError("the array has masked elements; fill them first")
        return data
    if is_literal(data):
        return literal_array(data, literal_dtype)
    if isinstance(data, _native.TensorBase):
        refuse_if_recorded(data, "a copy of a tensor's elements")
        return dense_to_numpy(_native.read(data))
    if hasattr(data, "__dlpack__"):
        return dlpack_array(data)
    array = np.asarray(data)
    if array.dtype.kind == "O" and array.ndim == 0:
        raise TypeError(f"expected an array, a number or a list, got {type(data).__name__}")
    return array


def why_unshareable(array: Array) -> str | None:
    """What keeps the runtime from reading and writing the array where it lies."""
    number = number_of(array.dtype)
    if number == _STRING or number in _PACKED_BITS:
        return f"NumPy lays out {array.dtype} in another way"
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        return "it is not contiguous, aligned and in this machine's byte order"
    return None if array.flags.writeable else "it is read-only"


def to_dense(array: Array) -> _native.Dense:
    """Shares the array's memory if it is laid out as the runtime needs, even if it is read-only."""
    number = _exact_number(array.dtype)
    flags = array.flags
    if number is None or not (flags.c_contiguous and flags.aligned):
        number = number_of(array.dtype)
        array = np.array(array, DTYPES[number], order="C")
    if number == _STRING:
        strings = list(np.asarray(array).flat)
        for element in strings:
            if not isinstance(element, str | bytes):
                raise InvalidError(f"an array of objects must hold strings, and this has {type(element).__name__}")
        return _native.Dense.from_strings(array.shape, strings)
    elements = _packed(array, _PACKED_BITS[number]) if number in _PACKED_BITS else array
    return _native.Dense.borrow(elements, number, array.shape)


def to_map(entries: object, key_dtype: DTypeLike, dtype: DTypeLike) -> _native.Map:
    if not isinstance(entries, dict | Mapping):
        raise TypeError(f"a map must be a dict, got {type(entries).__name__}")
    return _native.Map.of(dict(entries), number_of(key_dtype), number_of(dtype))


def to_numpy(value: Any) -> Value:
    """Of a value that the extension gives, in which maps are dicts already."""
    if isinstance(value, _native.Dense):
        return dense_to_numpy(value)
    if isinstance(value, list) and value and isinstance(value[0], _native.Dense):
        return [dense_to_numpy(element) for element in value]
    return cast(Value, value)


def dense_to_numpy(dense: _native.Dense) -> Array:
    number = dense.dtype
    if number == _STRING:
        return np.array(dense.strings(), object).reshape(dense.shape)
    memory: Any = dense
    if number in _PACKED_BITS:
        elements = _unpacked(np.frombuffer(memory, np.uint8), _PACKED_BITS[number])
        return elements[: math.prod(dense.shape)].view(DTYPES[number]).reshape(dense.shape)
    return np.ndarray(dense.shape, DTYPES[number], memory)


def _packed(array: Array, bits: int) -> Array:
    fields = np.unpackbits(np.ravel(array).view(np.uint8)[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(fields, bitorder="little")


def _unpacked(packed: Array, bits: int) -> Array:
    fields = np.unpackbits(packed, count=packed.size * 8 // bits * bits, bitorder="little").reshape(-1, bits)
    return np.ravel(np.packbits(fields, axis=1, bitorder="little"))
