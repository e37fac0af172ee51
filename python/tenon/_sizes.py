"""Symbolic sizes, as the shape rule of an operator in Python sees them."""

from __future__ import annotations

import contextvars
import numbers
from collections.abc import Callable
from typing import Any, SupportsIndex

from . import _native
from ._errors import InvalidError

#: What the running rule has required and could not prove.
requirements: contextvars.ContextVar[list[tuple[_native.Condition, str]]] = contextvars.ContextVar("requirements")


class CannotTell(BaseException):
    """Ends a rule that needs a symbolic size's value. It is no Exception, lest the rule catch it by chance."""


class Condition:
    """A comparison of sizes that holds for some inputs and not for others."""

    def __init__(self, native: _native.Condition) -> None:
        self._native = native

    def __or__(self, other: bool | Condition) -> bool | Condition:
        if isinstance(other, Condition):
            return _decided(self._native.either(other._native))
        return True if other else self

    __ror__ = __or__

    def __bool__(self) -> bool:
        raise CannotTell

    def __repr__(self) -> str:
        return str(self._native)


def _decided(condition: _native.Condition) -> bool | Condition:
    truth = condition.decide()
    return Condition(condition) if truth is None else truth


def to_dim(size: SupportsIndex) -> _native.Dim:
    return size._native if isinstance(size, Size) else _native.Dim(size.__index__())


def from_dim(dim: _native.Dim) -> int | Size:
    number = dim.number()
    return Size(dim) if number is None else number


def _binary(apply: Callable[[_native.Dim, _native.Dim], object]) -> Callable[[Size, object], Any]:
    def method(self: Size, other: object) -> Any:
        if isinstance(other, Size | numbers.Integral):
            result = apply(self._native, to_dim(other))
            return from_dim(result) if isinstance(result, _native.Dim) else result
        if isinstance(other, numbers.Real):
            raise CannotTell
        return NotImplemented

    return method


def _below(left: _native.Dim, right: _native.Dim) -> _native.Condition:
    return left.add(_native.Dim(1)).at_most(right)


class Size:
    """A size that is not a number until the model runs. It has the integers' `+ - * // %` and comparisons.

    Any other use, such as a branch on a comparison that could go either way, puts the rule off until sizes are known.
    """

    def __init__(self, native: _native.Dim) -> None:
        self._native = native

    __add__ = __radd__ = _binary(_native.Dim.add)
    __mul__ = __rmul__ = _binary(_native.Dim.multiply)
    __sub__ = _binary(_native.Dim.subtract)
    __rsub__ = _binary(lambda own, other: other.subtract(own))
    __floordiv__ = _binary(_native.Dim.floor_divide)
    __rfloordiv__ = _binary(lambda own, other: other.floor_divide(own))
    __mod__ = _binary(_native.Dim.modulo)
    __rmod__ = _binary(lambda own, other: other.modulo(own))
    __eq__ = _binary(lambda own, other: _decided(own.equal(other)))
    __ne__ = _binary(lambda own, other: _unequal(own, other))
    __le__ = _binary(lambda own, other: _decided(own.at_most(other)))
    __ge__ = _binary(lambda own, other: _decided(other.at_most(own)))
    __lt__ = _binary(lambda own, other: _decided(_below(own, other)))
    __gt__ = _binary(lambda own, other: _decided(_below(other, own)))

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def _needs_value(self, *_: object) -> Any:
        raise CannotTell

    __index__ = __float__ = __hash__ = __abs__ = _needs_value
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _needs_value

    def __repr__(self) -> str:
        return str(self._native)

    @staticmethod
    def min(left: int | Size, right: int | Size) -> int | Size:
        """Unlike Python's `min`, it stays symbolic."""
        return from_dim(to_dim(left).min(to_dim(right)))

    @staticmethod
    def max(left: int | Size, right: int | Size) -> int | Size:
        """Unlike Python's `max`, it stays symbolic."""
        return from_dim(to_dim(left).max(to_dim(right)))


def _unequal(left: _native.Dim, right: _native.Dim) -> bool | Condition:
    is_equal = left.equal(right).decide()
    return _decided(_below(left, right).either(_below(right, left))) if is_equal is None else not is_equal


def require(condition: bool | Condition, message: str) -> None:
    """In a shape rule, refuses inputs that break the condition. One that is open at load is checked on each call."""
    if isinstance(condition, Condition):
        # The runtime reads the message as a format string.
        requirements.get().append((condition._native, message.replace("{", "{{").replace("}", "}}")))
    elif not condition:
        raise InvalidError(message)
