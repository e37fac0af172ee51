"""Every operator as a function, those of plugins too: `ops.Conv(x, w, strides=[2, 2])`.

Inputs go by position or by name, and attributes by name. The other keywords are those of `tenon.call`. A domain is
spelled as attributes, as in `ops.example.bcq.BCQGather`.
"""

import typing as _typing

from . import _calls, _native, _runtime
from ._errors import InvalidError as _InvalidError

_OPTIONS = frozenset(_calls.call.__kwdefaults__ or ())


class _Operator(_native.OperatorBase):
    """An operator's name. It is looked up when it is called, in the runtime of its inputs.

    The base class makes the calls that need no conversion, and hands the others to `_call`.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[type["_Operator"], tuple[str]]:
        return _Operator, (self._name,)

    def _call(self, /, *inputs: _typing.Any, **keywords: _typing.Any) -> _typing.Any:
        if not keywords:
            return _calls.call(self._name, inputs)
        version = keywords.get("version") or 0
        out = keywords.get("out")
        given = (*inputs, *keywords.values(), *(out if isinstance(out, list | tuple) else ()))
        device = _calls.choose_device(given, None, keywords.get("runtime"))
        _, operands, _, attribute_names = _native.describe_operator(device, self._name, version)
        # In an older opset, what is now an input may be an attribute.
        positions = {} if version else {operand[0]: position for position, operand in enumerate(operands)}
        ordered, attributes, options = list(inputs), {}, {}
        for name, value in keywords.items():
            if name in positions and name not in attribute_names:
                ordered += [None] * (positions[name] + 1 - len(ordered))
                if ordered[positions[name]] is not None:
                    raise _InvalidError(f'operator {self._name}: input "{name}" is given twice')
                ordered[positions[name]] = value
            elif name in _OPTIONS and name not in attribute_names:
                options[name] = value
            else:
                attributes[name] = value
        return _calls.call(self._name, ordered, attributes, **options)

    def __getattr__(self, name: str) -> "_Operator":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Operator(f"{self._name}.{name}")

    def __repr__(self) -> str:
        return f"tenon.ops.{self._name}"

    def describe(self, *, runtime: _runtime.Runtime | None = None) -> str:
        """Its signature and the names of its attributes."""
        signature, _, _, attributes = _native.describe_operator(_runtime.find_device("cpu", runtime), self._name, 0)
        return f"{self._name}: {signature}" + (f"; attributes {', '.join(attributes)}" if attributes else "")


def __getattr__(name: str) -> _Operator:
    if name.startswith("_"):
        raise AttributeError(name)
    operator = globals()[name] = _Operator(name)
    return operator


def __dir__() -> list[str]:
    return sorted({name.rpartition(".")[2] for name in _runtime.default_runtime().operators()})
