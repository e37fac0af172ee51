"""Eager tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Generator, Iterator
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arithmetic import OPERATORS, operate
from ._awaiting import ready
from ._calls import as_operand, call, sizes_of
from ._dlpack_export import dlpack_device, to_dlpack
from ._errors import InvalidError
from ._indexing import assign_part, indexed
from ._memory import DTYPES, Array, dense_to_numpy, number_of, refuse_if_recorded, to_numpy
from ._reductions import Reductions
from ._symbolic import Size

Storage: TypeAlias = Literal["dense", "csr", "row_sparse"]


def storage_named(name: str) -> _native.Storage:
    if name not in _native.Storage.__members__:
        raise InvalidError(f"the storage must be one of {', '.join(_native.Storage.__members__)}, got {name!r}")
    return _native.Storage[name]


def _operator(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: operate(name, self, other)


def _reflected(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: operate(name, other, self)


def _in_place(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: operate(name, self, other, is_in_place=True)


class Tensor(_native.TensorBase, Reductions):
    """An array whose elements may still be on their way. Whatever reads them waits, and raises if a kernel failed.

    Its operators and reductions give what NumPy's do. `x[key]` is a copy of a part. That, `x[key] = value`, `reshape`,
    `+ - * / @` and `+= -= *= /=` come from the base class.
    """

    __slots__ = ("__weakref__",)
    # The base class calls these for all but the commonest cases.
    _operate = staticmethod(operate)
    _indexed = indexed
    _assign_part = assign_part

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[_native.dtype(self)]

    @property
    def shape(self) -> tuple[int, ...]:
        """It waits only if the shape depends on data. In a trace, a size that is not an int is symbolic."""
        sizes = _native.traced_sizes(self)
        if sizes is None:
            return tuple(_native.shape(self))
        symbolic: list[Any] = [
            Size(call("Gather", [call("Shape", [self]), axis])) if size is None else size
            for axis, size in enumerate(sizes)
        ]
        return tuple(symbolic)

    @property
    def ndim(self) -> int:
        sizes = _native.traced_sizes(self)
        return len(_native.shape(self) if sizes is None else sizes)

    @property
    def size(self) -> int:
        count: int = math.prod(self.shape)
        return count

    @property
    def device(self) -> str:
        """Either "cpu", or a backend and a number, as in "cuda:0"."""
        return _native.device(self).name()

    @property
    def storage(self) -> str:
        """One of "dense", "csr" and "row_sparse"."""
        return _native.storage(self).name

    def is_ready(self) -> bool:
        """Whether `wait` would return at once."""
        return _native.is_ready(self)

    def wait(self) -> Self:
        _native.wait(self)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return ready(self).__await__()

    def numpy(self, *, copy: bool | None = None) -> Array:
        """The elements, in the tensor's own memory if it is dense and on the host. From then on, calls that use the
        tensor end before they return. With `copy=False`, a copy is an error.
        """
        if not copy and _native.is_viewable(self):
            array = dense_to_numpy(_native.view(self))
            if copy is None or isinstance(array.base, _native.Dense):
                return array
        if copy is False:
            raise InvalidError(f"{self._description()} cannot be shared with NumPy without a copy")
        return dense_to_numpy(_native.read(self))

    def value(self) -> Any:
        """A copy of anything that an operator can give: an array, a list for a sequence, None for no value."""
        return to_numpy(_native.value(self))

    def item(self) -> Any:
        return self.numpy(copy=True).item()

    def tolist(self) -> Any:
        return self.numpy(copy=True).tolist()

    def to(self, device: str) -> Tensor:
        """The tensor itself if it is on that device, else a copy."""
        target = _native.Device.of(_native.device(self).runtime(), device)
        return self if target.name() == self.device else _native.to(self, target)

    def to_storage(self, storage: Storage) -> Tensor:
        """The tensor itself if it has that storage, else a conversion, which leaves out zeros."""
        return self if storage == self.storage else _native.to_storage(self, storage_named(storage))

    def assign(self, source: Any) -> Self:
        """Overwrites the elements with those of an array of the same type and shape."""
        _native.assign(self, as_operand(source, _native.device(self), self.dtype))
        return self

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self._call("Cast", to=number_of(dtype))

    def copy(self) -> Tensor:
        """Unlike `detach`, it passes gradients on."""
        return self._call("Identity")

    def flatten(self) -> Tensor:
        return self._reshaped((-1,))

    def transpose(self, *order: Any) -> Tensor:
        """With no order, the axes are reversed."""
        axes = sizes_of(order[0] if len(order) == 1 else order)
        result = self._call("Transpose", perm=[axis + len(axes) if axis < 0 else axis for axis in axes] or None)
        _native.note_part_of(result, self, True)
        return result

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def requires_grad(self) -> bool:
        """Whether the tensor is a variable, or was recorded as following from one."""
        return _native.is_tracked(self)

    def requires_grad_(self, enabled: bool = True, *, accumulate: bool = False, sparse: bool = False) -> Self:
        """Makes it a variable, or an ordinary tensor. Each `backward` replaces its gradient, or with `accumulate` adds
        to it. With `sparse`, a table that Gather reads gets a row-sparse gradient.
        """
        mode = _native.GradientMode["none" if not enabled else "accumulate" if accumulate else "write"]
        _native.require_gradient(self, mode, storage_named("row_sparse" if sparse else "dense"))
        return self

    @property
    def grad(self) -> Tensor | None:
        """A variable's gradient, once `backward` has reached it. Set it to None to clear it."""
        return None if _native.gradient_mode(self) == _native.GradientMode.none else _native.gradient(self)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        # `w.grad *= 0.5` writes to the gradient, and then assigns it.
        if isinstance(value, Tensor) and self.grad is not None and _native.is_same(value, self.grad):
            return
        if value is not None:
            raise InvalidError("a gradient can only be set to None; to change its elements, write to them in place")
        if self.grad is not None:
            _native.clear_gradient(self)

    def backward(self, gradient: Any = None, *, retain_graph: bool = False, create_graph: bool = False) -> None:
        """Queues the gradients of the variables that this follows from. `gradient` is its own, by default all ones.

        `retain_graph` keeps the tape for another pass, and `create_graph` records this one for higher orders.
        """
        seeds = [] if gradient is None else [as_operand(gradient, _native.device(self), self.dtype)]
        _native.backward([self], seeds, retain_graph, create_graph)

    def detach(self) -> Tensor:
        """A copy through which no gradient flows."""
        return _native.detach(self)

    def __neg__(self) -> Tensor:
        return 0 - self if self.dtype.kind == "u" else self._call("Neg")

    def __abs__(self) -> Tensor:
        return self._call("Identity" if self.dtype == bool else "Abs")

    def __invert__(self) -> Tensor:
        return self._call("Not" if self.dtype == bool else "BitwiseNot")

    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _reflected("floor_divide")
    __ifloordiv__ = _in_place("floor_divide")
    __mod__ = _operator("remainder")
    __rmod__ = _reflected("remainder")
    __imod__ = _in_place("remainder")
    __pow__ = _operator("power")
    __rpow__ = _reflected("power")
    __ipow__ = _in_place("power")
    __and__ = _operator("bitwise_and")
    __rand__ = _reflected("bitwise_and")
    __iand__ = _in_place("bitwise_and")
    __or__ = _operator("bitwise_or")
    __ror__ = _reflected("bitwise_or")
    __ior__ = _in_place("bitwise_or")
    __xor__ = _operator("bitwise_xor")
    __rxor__ = _reflected("bitwise_xor")
    __ixor__ = _in_place("bitwise_xor")
    __imatmul__ = _in_place("matmul")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InvalidError(f"{self._description()} has no one truth value")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"only an integer tensor of rank 0 is an index, and this is {self._description()}")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        refuse_if_recorded(self, "NumPy")
        return np.asarray(self.numpy(copy=copy), dtype, copy=False if copy is False else None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        """`array + tensor` gives a tensor. NumPy computes all else, such as `array += tensor`, from the elements."""
        if method == "__call__" and not keywords and ufunc.__name__ in OPERATORS:
            return operate(ufunc.__name__, *inputs)
        written = inputs[:1] if method == "at" else keywords.get("out", ())
        if any(isinstance(target, Tensor) for target in written):
            raise TypeError(f"np.{ufunc.__name__} cannot write to a tensor; give it tensor.numpy(copy=False)")

        def elements(operand: Any) -> Any:
            return np.array(operand) if isinstance(operand, Tensor) else operand

        named = {name: elements(value) for name, value in keywords.items()}
        return getattr(ufunc, method)(*map(elements, inputs), **named)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack_device(self)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        refuse_if_recorded(self, "DLPack")
        return to_dlpack(self, stream, max_version, dl_device, copy)

    def __repr__(self) -> str:
        """It does not compute what is deferred, nor make dense what is sparse."""
        if _native.is_deferred(self) or self.storage != "dense" or _native.is_sequence(self):
            return f"<tenon.Tensor {self._description()}>"
        elements = self.value()
        text = "None" if elements is None else np.array2string(elements, separator=", ", prefix="tensor(")
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"tensor({text}, dtype={self.dtype}{device}{', requires_grad=True' * self.requires_grad})"

    def __copy__(self) -> Tensor:
        refuse_if_recorded(self, "the copy module")
        options = self._variable_options()
        return self.detach() if options is None else self.detach().requires_grad_(**options)

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def _variable_options(self) -> dict[str, bool] | None:
        """The keywords with which `requires_grad_` made it a variable, or None if it is none."""
        mode = _native.gradient_mode(self)
        if mode == _native.GradientMode.none:
            return None
        return {"accumulate": mode == _native.GradientMode.accumulate, "sparse": _native.has_sparse_gradient(self)}

    def _description(self) -> str:
        kind = "deferred " if _native.is_deferred(self) else ""
        kind += "" if self.storage == "dense" else f"{self.storage} "
        return f"{kind}{_native.type_name(self)} on {self.device}"

    def _call(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        result: Tensor = call(op, (self, *inputs), attributes)
        return result

    def _reshaped(self, shape: tuple[Any, ...]) -> Tensor:
        is_list = len(shape) == 1 and not isinstance(shape[0], int | np.integer | Size)
        return self._call("Reshape", shape[0] if is_list else shape, allowzero=1)


_native.set_tensor_type(Tensor)
