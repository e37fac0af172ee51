"""Python's operators and reductions with NumPy's meaning, written as ONNX's operators.

ONNX never promotes types, truncates an integer quotient, and sums in the type of its input. So the operands are first
cast to the types that NumPy would compute in. Two things differ from NumPy on purpose. A floating-point tensor keeps
its type beside a list or a NumPy scalar, as it does beside a Python number. And what NumPy only warns of, an integer
division by zero, is an error.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._calls import as_operand, call
from ._errors import InvalidError
from ._memory import as_array, is_integral, is_literal, number_of
from ._symbolic import Size

_Binary: TypeAlias = Callable[[Any, Any], Any]


def cast(tensor: Any, dtype: DTypeLike) -> Any:
    """The tensor itself if it has that type."""
    number = number_of(dtype)
    return tensor if _native.dtype(tensor) == number else call("Cast", [tensor], {"to": number})


def _is_floating(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def _operator(for_numbers: str, for_bools: str | None = None) -> _Binary:
    return lambda left, right: call(for_bools if for_bools and left.dtype == bool else for_numbers, [left, right])


def _ordering(op: str) -> _Binary:
    return lambda *sides: call(op, [cast(side, np.uint8) if side.dtype == bool else side for side in sides])


def _truncated_remainder(left: Any, right: Any) -> tuple[Any, Any]:
    """The remainder of a division that rounds toward zero, and where that division has rounded up."""
    remainder = call("Mod", [left, right], {"fmod": 1})
    return remainder, (remainder != 0) & ((remainder < 0) ^ (right < 0))


def _remainder(left: Any, right: Any) -> Any:
    if is_integral(left.dtype):
        return call("Mod", [left, right])
    remainder, is_rounded_up = _truncated_remainder(left, right)
    return call("Where", [is_rounded_up, remainder + right, remainder])


def _floor_divide(left: Any, right: Any) -> Any:
    dtype = left.dtype
    if _is_floating(dtype) and dtype.itemsize < 4:
        return cast(_floor_divide(cast(left, np.float32), cast(right, np.float32)), dtype)
    remainder, is_rounded_up = _truncated_remainder(left, right)
    if is_integral(dtype):
        # The quotient follows from the remainder, so that a zero divisor is one fault and not two.
        return call("Div", [left - remainder, right]) - cast(is_rounded_up, dtype)
    # Floor(left / right) would make 1 // 0.1 ten, where Python has nine: the quotient is rounded before it is floored.
    quotient = (left - remainder) / right - cast(is_rounded_up, dtype)
    nearest = call("Floor", [quotient])
    nearest = nearest + cast(quotient - nearest > 0.5, dtype)
    return call("Where", [right == 0, left / right, nearest])


def _power(base: Any, exponent: Any) -> Any:
    if not is_integral(base.dtype):
        return call("Pow", [base, exponent])
    # Pow takes few integer types. The lowest bits of a power do not depend on the width that it is computed in.
    return cast(call("Pow", [cast(base, np.int64), exponent]), base.dtype)


_COMPARISONS: dict[str, _Binary] = {
    "equal": _operator("Equal"),
    "not_equal": lambda left, right: call("Not", [call("Equal", [left, right])]),
    "less": _ordering("Less"),
    "less_equal": _ordering("LessOrEqual"),
    "greater": _ordering("Greater"),
    "greater_equal": _ordering("GreaterOrEqual"),
}
#: By the names of NumPy's ufuncs. Each takes tensors of the types that the ufunc computes in.
OPERATORS: dict[str, _Binary] = _COMPARISONS | {
    "add": _operator("Add", "Or"),
    "subtract": _operator("Sub"),
    "multiply": _operator("Mul", "And"),
    "divide": _operator("Div"),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "matmul": _operator("MatMul"),
    "bitwise_and": _operator("BitwiseAnd", "And"),
    "bitwise_or": _operator("BitwiseOr", "Or"),
    "bitwise_xor": _operator("BitwiseXor", "Xor"),
}


def _is_operand(other: Any, own: np.dtype[Any]) -> bool:
    if isinstance(other, str | bytes):
        return own.kind == "O"
    return is_literal(other) or isinstance(other, Size) or hasattr(other, "__array__") or hasattr(other, "__dlpack__")


def _typed(name: str, other: Any, tensor: Any) -> Any:
    """The other operand as a tensor, unless it is a Python number, whose type NumPy's rules leave open."""
    if isinstance(other, _native.TensorBase):
        return other
    device, own = _native.device(tensor), tensor.dtype
    if isinstance(other, Size):
        # Like a Python number, it takes the tensor's type if that is of its kind or wider.
        return cast(other.tensor, own) if _is_floating(own) or own.kind == other.tensor.dtype.kind else other.tensor
    if _is_floating(own) and isinstance(other, np.generic | np.ndarray) and other.ndim == 0:
        # NumPy hands a scalar on the left of a comparison over as an array of rank 0.
        other = other.item()
    if not is_integral(own):
        return as_operand(other, device, own)
    if type(other) is int and name in _COMPARISONS and own.kind in "iu":
        limits = np.iinfo(own)
        # A number beyond the type's range compares as an infinity does.
        return other if limits.min <= other <= limits.max else np.inf if other > 0 else -np.inf
    if type(other) in (int, float):
        return other
    return as_operand(np.asarray(other) if is_literal(other) else other, device)


def _is_known_negative(exponent: Any) -> bool:
    """A traced or deferred tensor has no elements yet, and is left to Pow."""
    if isinstance(exponent, _native.TensorBase) and _native.is_deferred(exponent):
        return False
    return bool(np.any(as_array(exponent, np.dtype(np.float64)) < 0))


def operate(name: str, left: Any, right: Any, is_in_place: bool = False) -> Any:
    """What NumPy's ufunc of that name gives, or NotImplemented. One side at least is a tensor."""
    is_reflected = not isinstance(left, _native.TensorBase)
    tensor, other = (right, left) if is_reflected else (left, right)
    if not _is_operand(other, tensor.dtype):
        return NotImplemented
    typed = _typed(name, other, tensor)
    sides = (typed, tensor) if is_reflected else (tensor, typed)
    types: tuple[Any, ...] = tuple(getattr(side, "dtype", type(side)) for side in sides)
    if not (_is_floating(tensor.dtype) and types[0] == types[1]):
        types = getattr(np, name).resolve_dtypes((*types, None))[:2]
    if name == "power" and types[1].kind == "i" and _is_known_negative(right):
        raise InvalidError("an integer cannot be raised to a negative integer power; make one of them a float")
    device = _native.device(tensor)
    operands = [cast(as_operand(side, device, dtype), dtype) for side, dtype in zip(sides, types, strict=True)]
    result = OPERATORS[name](*operands)
    if not is_in_place:
        return result
    is_same_kind = _is_floating(result.dtype) and _is_floating(left.dtype)
    if not (is_same_kind or np.can_cast(result.dtype, left.dtype, "same_kind")):
        raise TypeError(f"{name} gives {result.dtype}, which cannot be written to a tensor of {left.dtype}")
    _native.assign(left, cast(result, left.dtype))
    return left
