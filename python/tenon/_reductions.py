"""A tensor's reductions, with NumPy's values and types. They take `dtype` and `out`, since `np.sum(tensor)` and its kin
call them with those.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arithmetic import cast
from ._calls import call, sizes_of
from ._errors import InvalidError
from ._memory import is_integral

Axes: TypeAlias = int | Sequence[int] | None
# The class that takes these methods is defined later, so its own methods have no types here.
# mypy: warn-return-any=False
Tensor = TypeVar("Tensor", bound=Any)


def _summed_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of NumPy's sums and products: bools and integers get 64 bits."""
    return np.dtype("uint64" if "uint" in dtype.name else "int64") if is_integral(dtype) else dtype


def _averaged_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float64) if is_integral(dtype) else dtype


def _reduce(op: str, tensor: Tensor, axis: Axes, out: Any = None, keepdims: bool = False) -> Tensor:
    axes = None if axis is None else sizes_of(axis)
    result: Tensor = call(op, (tensor, axes), {"keepdims": keepdims, "noop_with_empty_axes": axes == []}, out=out)
    return result


def _require_elements(tensor: Tensor, axis: Axes) -> None:
    """ONNX gives an infinity for no elements, where NumPy refuses."""
    shape = () if _native.is_deferred(tensor) else tensor.shape
    empty = {position - shift for position, size in enumerate(shape) if size == 0 for shift in (0, len(shape))}
    if empty and (axis is None or empty.intersection(sizes_of(axis))):
        raise InvalidError(f"an empty axis has no maximum or minimum, and the shape is {shape}")


def _position(op: str, tensor: Tensor, axis: int | None, out: Any, keepdims: bool) -> Tensor:
    _require_elements(tensor, axis)
    values = cast(tensor, np.uint8) if tensor.dtype == bool else tensor
    if axis is None:
        found = call(op, [values.reshape(-1)], {"keepdims": False})
        return _written(found.reshape([1] * tensor.ndim) if keepdims and tensor.ndim else found, out)
    return _written(call(op, [values], {"axis": axis, "keepdims": keepdims}), out)


def _written(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else out.assign(result)


def _variance(tensor: Tensor, axis: Axes, dtype: np.dtype[Any], ddof: float, keepdims: bool) -> Tensor:
    """In two passes, and in float32 at least."""
    values = cast(tensor, dtype if dtype.itemsize > 4 else np.float32)
    centred = values - _reduce("ReduceMean", values, axis, keepdims=True)
    if ddof == 0:
        return _reduce("ReduceMean", centred * centred, axis, keepdims=keepdims)
    count = math.prod(values.shape if axis is None else (values.shape[each] for each in sizes_of(axis))) - ddof
    squares = _reduce("ReduceSum", centred * centred, axis, keepdims=keepdims)
    return squares / (max(count, 0) if isinstance(count, int | float) else count)


class Reductions:
    __slots__ = ()

    def sum(
        self: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        return _reduce("ReduceSum", cast(self, dtype or _summed_type(self.dtype)), axis, out, keepdims)

    def prod(
        self: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        return _reduce("ReduceProd", cast(self, dtype or _summed_type(self.dtype)), axis, out, keepdims)

    def mean(
        self: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        return _reduce("ReduceMean", cast(self, dtype or _averaged_type(self.dtype)), axis, out, keepdims)

    def var(
        self: Tensor,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        wanted = np.dtype(dtype or _averaged_type(self.dtype))
        return _written(cast(_variance(self, axis, wanted, ddof, keepdims), wanted), out)

    def std(
        self: Tensor,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        wanted = np.dtype(dtype or _averaged_type(self.dtype))
        return _written(cast(call("Sqrt", [_variance(self, axis, wanted, ddof, keepdims)]), wanted), out)

    def max(self: Tensor, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        _require_elements(self, axis)
        return _reduce("ReduceMax", self, axis, out, keepdims)

    def min(self: Tensor, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        _require_elements(self, axis)
        return _reduce("ReduceMin", self, axis, out, keepdims)

    def argmax(self: Tensor, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
        """With no axis, in the flattened tensor."""
        return _position("ArgMax", self, axis, out, keepdims)

    def argmin(self: Tensor, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
        return _position("ArgMin", self, axis, out, keepdims)

    def any(self: Tensor, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        return _reduce("ReduceMax", cast(self, bool), axis, out, keepdims)

    def all(self: Tensor, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        return _reduce("ReduceMin", cast(self, bool), axis, out, keepdims)

    def cumsum(self: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Tensor:
        """With no axis, over the flattened tensor."""
        terms = cast(self.reshape(-1) if axis is None else self, dtype or _summed_type(self.dtype))
        result: Tensor = call("CumSum", (terms, axis or 0), out=out)
        return result
