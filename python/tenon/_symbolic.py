"""The sizes in a traced tensor's shape that only a run can tell."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from ._errors import InvalidError


def _arithmetic(apply: Callable[[Any, Any], Any], *, is_reflected: bool = False) -> Callable[[Size, Any], Size]:
    def method(self: Size, other: Any) -> Size:
        if not isinstance(other, Size | int | float):
            return NotImplemented  # type: ignore[no-any-return]
        own, given = self.tensor, other.tensor if isinstance(other, Size) else other
        return Size(apply(given, own) if is_reflected else apply(own, given))

    return method


class Size:
    """A number that follows from symbolic sizes, like PyTorch's `SymInt`. It computes like a Python number, and goes
    into shapes, slices and operators. Nothing that needs its value can be traced.
    """

    __slots__ = ("tensor",)

    def __init__(self, tensor: Any) -> None:
        #: The number as a traced tensor of rank 0.
        self.tensor = tensor

    __add__ = _arithmetic(operator.add)
    __radd__ = _arithmetic(operator.add, is_reflected=True)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(operator.sub, is_reflected=True)
    __mul__ = _arithmetic(operator.mul)
    __rmul__ = _arithmetic(operator.mul, is_reflected=True)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(operator.truediv, is_reflected=True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, is_reflected=True)
    __mod__ = _arithmetic(operator.mod)
    __rmod__ = _arithmetic(operator.mod, is_reflected=True)
    __pow__ = _arithmetic(operator.pow)

    def __neg__(self) -> Size:
        return Size(-self.tensor)

    def _refuse(self, *_: object) -> NoReturn:
        raise InvalidError(
            "a size in this trace is symbolic, so Python cannot use or compare it; give the trace a number for it"
        )

    __index__ = __int__ = __float__ = __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "?"
