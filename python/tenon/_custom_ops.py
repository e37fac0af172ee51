"""Operators that are written in Python: a signature, a shape rule, a NumPy kernel and perhaps a gradient."""

from __future__ import annotations

import contextvars
import inspect
import traceback
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _native, _sizes
from ._errors import FailedError, InvalidError
from ._memory import DTYPES, Array, dense_to_numpy, is_integral, to_dense
from .ops import _Operator

Function: TypeAlias = Callable[..., Any]
#: Each attribute of a node as a list, even if it is a single value.
AttributeLists: TypeAlias = Mapping[str, list[Any]]

#: ONNX's numbers for an attribute that is one of these, and for a list of them.
_KINDS: dict[object, tuple[int, int]] = {float: (1, 6), int: (2, 7), bool: (2, 7), str: (3, 8), np.ndarray: (4, 9)}
_SEED_COUNT = "seed count"


class _Operand(NamedTuple):
    name: str
    variable: str
    type_bits: int
    is_variadic: bool
    is_read_by_rule: bool
    is_special: bool

    @property
    def dtypes(self) -> list[np.dtype[Any]]:
        return [dtype for number, dtype in DTYPES.items() if self.type_bits >> number & 1]


class _Attribute(NamedTuple):
    element: Any
    is_list: bool
    default: Any

    @staticmethod
    def of(parameter: inspect.Parameter) -> _Attribute:
        """A keyword-only parameter has the kind of its annotation, or else of its default."""
        hint, default = parameter.annotation, parameter.default
        if hint is parameter.empty:
            hint = type(default[0]) if isinstance(default, list | tuple) and default else type(default)
            is_list = isinstance(default, list | tuple)
        else:
            if typing.get_origin(hint) in (types.UnionType, typing.Union):
                hint, *others = (option for option in typing.get_args(hint) if option is not types.NoneType)
                hint = None if others else hint
            is_list = typing.get_origin(hint) in (list, tuple, Sequence)
            hint = typing.get_args(hint)[0] if is_list else hint
        element = typing.get_origin(hint) or hint
        if element not in _KINDS:
            raise TypeError(
                f'the attribute "{parameter.name}" needs an annotation or a default that is an int, a float, a bool, a '
                "str, an array or a list of one of those"
            )
        return _Attribute(element, is_list, default)

    def read(self, values: list[Any]) -> Any:
        convert = dense_to_numpy if self.element is np.ndarray else self.element
        return [convert(value) for value in values] if self.is_list else convert(values[0])


class _UserFunction:
    """One of the author's functions. It gets the attributes that it names, and its exceptions keep their tracebacks."""

    def __init__(self, function: Function, role: str) -> None:
        self._function, self._role = function, role
        parameters = inspect.signature(function).parameters.values()
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._names = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}

    def __call__(self, arguments: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        named = {name: value for name, value in attributes.items() if self._takes_all or name in self._names}
        try:
            return self._function(*arguments, **named)
        except InvalidError:
            raise
        except (Exception, SystemExit) as fault:
            own_frames = fault.__traceback__ and fault.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(fault), fault, own_frames)).rstrip()
            raise FailedError(f"its {self._role} raised an exception\n{text}") from None

    def results(self, given: Any, count: int | None) -> list[Any]:
        """What it returned, as one item for each of `count` operands. None stands for a variadic number."""
        if count == 1:
            return [given]
        if not isinstance(given, list | tuple) or len(given) != (count or len(given)):
            raise FailedError(f"its {self._role} must return a tuple of {count or 'all its'} results")
        return list(given)

    def array(self, given: Any, what: str, dtype: np.dtype[Any], shape: Sequence[int | None]) -> _native.Dense:
        """A result in its declared type. NumPy widens freely, so a float may be narrowed, but no kind is changed."""
        if given is None:
            raise FailedError(f"its {self._role} returned None for {what}")
        array = np.asarray(given, object if dtype.kind == "O" else None)
        if array.ndim != len(shape) or any(
            want not in (None, got) for want, got in zip(shape, array.shape, strict=True)
        ):
            raise FailedError(
                f"its {self._role} gave {what} the shape {list(array.shape)}, and it must be {list(shape)}"
            )
        has_floats = _has_floats(array.dtype) and _has_floats(dtype)
        if array.dtype != dtype and not has_floats:
            is_exact = is_integral(array.dtype) and np.array_equal(array.astype(dtype), array)
            if not is_exact and not np.can_cast(array.dtype, dtype, "safe" if is_integral(dtype) else "same_kind"):
                raise FailedError(f"its {self._role} gave {what} elements of {array.dtype} that {dtype} cannot hold")
        return to_dense(array.astype(dtype, copy=False))


def _has_floats(dtype: np.dtype[Any]) -> bool:
    """Those that carry gradients."""
    return "float" in dtype.name and dtype.itemsize >= 2


def _count(operands: Sequence[_Operand]) -> int | None:
    return None if operands and operands[-1].is_variadic else len(operands)


def _operand(operands: Sequence[_Operand], position: int) -> _Operand:
    return operands[min(position, len(operands) - 1)]


class _CustomOperator:
    """What the runtime calls, on any of its threads."""

    def __init__(self, signature: str, kernel: Function, rule: Function, gradient: Function | None) -> None:
        self._inputs, self._outputs = ([_Operand(*row) for row in side] for side in _native.parse_signature(signature))
        self._check_signature()
        parameters = inspect.signature(kernel, eval_str=True).parameters.values()
        self.attributes = {each.name: _Attribute.of(each) for each in parameters if each.kind is each.KEYWORD_ONLY}
        try:
            inspect.signature(kernel).bind(*self._inputs, **self.attributes)
        except TypeError as fault:
            raise TypeError(f"the kernel must take the signature's inputs, and attributes after a *: {fault}") from None
        self._kernel = _UserFunction(kernel, "kernel")
        self._rule = _UserFunction(rule, "shape rule")
        self._gradient = _UserFunction(gradient, "gradient") if gradient else None

    def _check_signature(self) -> None:
        for operand in (*self._inputs, *self._outputs):
            if operand.is_special:
                raise InvalidError(f"{operand.name} must be a tensor that the kernel does not write to")
            if operand.is_read_by_rule and not all(map(is_integral, operand.dtypes)):
                raise InvalidError(f"{operand.name} must hold integers, since the shape rule reads its elements")
        variables = {operand.variable for operand in self._inputs if operand.variable}
        for output in self._outputs:
            if output.variable not in variables and len(output.dtypes) != 1:
                raise InvalidError(f"the signature must give {output.name} one element type, or that of an input")

    def _values(self, given: AttributeLists) -> dict[str, Any]:
        return {
            name: each.read(given[name]) if name in given else each.default for name, each in self.attributes.items()
        }

    def _padded(self, inputs: Sequence[Any]) -> list[Any]:
        """A node leaves out its last inputs if they are omitted."""
        declared = sum(not operand.is_variadic for operand in self._inputs)
        return [*inputs, *[None] * (declared - len(inputs))]

    def _shapes(self, arguments: Sequence[Any], attributes: Mapping[str, Any]) -> list[Sequence[Any]]:
        shapes = self._rule.results(self._rule(self._padded(arguments), attributes), _count(self._outputs))
        for shape in shapes:
            if not isinstance(shape, list | tuple) or not all(
                size is None or hasattr(size, "__index__") for size in shape
            ):
                raise FailedError(f"its shape rule must give each output a tuple of whole sizes, and gave {shape!r}")
        return shapes

    def infer(self, inputs: list[list[_native.Dim] | None], attributes: AttributeLists) -> object:
        """The outputs' shapes and what they require, or None if the rule needs actual sizes."""
        arguments = [None if sizes is None else tuple(map(_sizes.from_dim, sizes)) for sizes in inputs]
        context = contextvars.copy_context()
        context.run(_sizes.requirements.set, [])
        try:
            shapes = context.run(self._shapes, arguments, self._values(attributes))
        except _sizes.CannotTell:
            return None
        dims = [[None if size is None else _sizes.to_dim(size) for size in shape] for shape in shapes]
        return dims, context[_sizes.requirements]

    def run(self, inputs: list[_native.Dense | None], attributes: AttributeLists) -> list[_native.Dense]:
        arrays, values = _arrays(inputs), self._values(attributes)
        given = [(_operand(self._inputs, position), array) for position, array in enumerate(arrays)]
        shapes = self._shapes([None if array is None else _shown(operand, array) for operand, array in given], values)
        dtypes = {operand.variable: array.dtype for operand, array in given if array is not None and operand.variable}
        results = self._kernel.results(self._kernel(self._padded(arrays), values), _count(self._outputs))
        if len(results) != len(shapes):
            raise FailedError(f"its kernel gave {len(results)} results, and its shape rule {len(shapes)}")
        outputs = [_operand(self._outputs, position) for position in range(len(results))]
        return [
            self._kernel.array(result, output.name, dtypes.get(output.variable, output.dtypes[0]), shape)
            for result, output, shape in zip(results, outputs, shapes, strict=True)
        ]

    def differentiate(self, inputs: list[_native.Dense | None], attributes: AttributeLists) -> list[_native.Dense]:
        assert self._gradient is not None
        (seed_count,) = attributes[_SEED_COUNT]
        seeds, arrays = _arrays(inputs[:seed_count]), self._padded(_arrays(inputs[seed_count:]))
        seeds += [None] * ((_count(self._outputs) or 0) - seed_count)
        returned = self._gradient(
            [seeds[0] if _count(self._outputs) == 1 else tuple(seeds), *arrays], self._values(attributes)
        )
        gradients = self._gradient.results(returned, _count(self._inputs))
        if len(gradients) != len(arrays):
            raise FailedError(f"its gradient gave {len(gradients)} results for {len(arrays)} inputs")
        return [
            self._gradient.array(
                np.zeros_like(array) if gradient is None else gradient,
                f"the gradient of {_operand(self._inputs, position).name}",
                array.dtype,
                array.shape,
            )
            for position, (array, gradient) in enumerate(zip(arrays, gradients, strict=True))
            if array is not None and _has_floats(array.dtype)
        ]


def _arrays(inputs: Sequence[_native.Dense | None]) -> list[Array | None]:
    return [None if dense is None else dense_to_numpy(dense) for dense in inputs]


def _shown(operand: _Operand, array: Array) -> tuple[int, ...]:
    """What the shape rule is shown of an actual input."""
    return tuple(map(int, array.flat)) if operand.is_read_by_rule else array.shape


def custom_op(
    name: str, signature: str, *, shape: Function, gradient: Function | None = None
) -> Callable[[Function], Callable[..., Any]]:
    """Defines an operator for this process's models and eager calls, with the decorated function as its kernel.

    `name` has the domain in front, as in "example.SwiGLU". The kernel takes a NumPy array for each input, and its
    keyword-only parameters are the attributes. `shape` takes each input's sizes, and returns each output's. `gradient`
    takes the outputs' gradient and the inputs, and returns each input's. The result calls the operator on tensors.
    """
    domain, _, bare = name.rpartition(".")
    if not bare.isidentifier() or not domain or f"{domain}.".startswith("ai.onnx."):
        raise InvalidError(f'the name must have a domain of your own in front, as in "example.MyOp", got {name!r}')

    def define(kernel: Function) -> Callable[..., Any]:
        operator = _CustomOperator(signature, kernel, shape, gradient)
        schema = {
            key: (_KINDS[each.element][each.is_list], each.default is inspect.Parameter.empty)
            for key, each in operator.attributes.items()
        }
        _native.define_operator(operator, domain, bare, signature, schema, gradient is not None)
        return _Operator(name)

    return define
