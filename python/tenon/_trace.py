"""Programs from Python functions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._memory import as_array, number_of
from ._modes import holding
from ._program import Program
from ._runtime import Runtime, default_runtime, find_device
from ._tensor import Tensor


def _input_type(given: Any) -> tuple[int, list[int | str]]:
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], list | tuple):
        dtype, shape = given
    else:
        example = given if isinstance(given, Tensor) else as_array(given)
        dtype, shape = example.dtype, example.shape
    return number_of(dtype), [size if isinstance(size, str) else operator.index(size) for size in shape]


def _named_outputs(results: Any) -> list[tuple[str, Tensor]]:
    if isinstance(results, list | tuple):
        results = {f"output_{position}": result for position, result in enumerate(results)}
    outputs = list(results.items()) if isinstance(results, Mapping) else [("output", results)]
    for name, result in outputs:
        if not isinstance(result, Tensor):
            raise TypeError(f'a traced function must return tensors, and "{name}" is {type(result).__name__}')
    return outputs


def trace(
    function: Callable[..., Any],
    inputs: Mapping[str, Any],
    *,
    names: Mapping[str, Tensor] | None = None,
    device: str | None = None,
    runtime: Runtime | None = None,
) -> Program:
    """Calls the function once, on tensors with no elements, and compiles what it does as any model is compiled.

    `inputs` gives its arguments in order, each as an example or as `(dtype, shape)`, where a size may be a name such
    as "batch". It returns a tensor ("output"), several ("output_0" and on), or a dict of them. Tensors from outside
    become weights, which `names` can name.
    """
    if not isinstance(inputs, Mapping):
        raise TypeError(f"the inputs must be a dict from names to examples or types, got {type(inputs).__name__}")
    runtime = runtime or default_runtime()
    types = {name: _input_type(given) for name, given in inputs.items()}
    with holding(_native.Mode.trace, find_device(device, runtime)) as mode:
        arguments = [mode.trace_input(name, dtype, shape) for name, (dtype, shape) in types.items()]
        for name, weight in (names or {}).items():
            mode.trace_name(name, weight)
        return Program(mode.trace_finish(_named_outputs(function(*arguments))), runtime)
