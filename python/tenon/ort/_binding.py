"""IO binding: inputs and outputs that stay tied to the app's memory from run to run."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .._memory import Array
from ._metadata import NodeArg
from ._values import OrtValue, dtype_of, require_host


class Described(Protocol):
    def get_inputs(self) -> list[NodeArg]: ...
    def get_overridable_initializers(self) -> list[NodeArg]: ...
    def get_outputs(self) -> list[NodeArg]: ...


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = dtype_of(element_type)
    if any(size < 0 for size in shape):
        raise RuntimeError(f"memory cannot be bound to the shape {list(shape)}")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise RuntimeError("buffer_ptr is null")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_byte * size).from_address(address)))


class IOBinding:
    def __init__(self, session: Described) -> None:
        self._input_names = {arg.name for arg in session.get_inputs() + session.get_overridable_initializers()}
        self._output_types = {arg.name: arg.type for arg in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}
        #: The outputs that go into the app's memory. Each run makes the others anew.
        self._targets: dict[str, Array] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"the model has no input named {name!r}")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        require_host(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_host(device_type)
        if buffer_ptr is None:
            self.bind_ortvalue_output(name, OrtValue(None, self._output_type(name)))
        elif element_type is None or shape is None:
            raise ValueError("an output that is bound to memory needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._output_type(name)
        self._outputs[name] = ortvalue
        if ortvalue.is_tensor():
            self._targets[name] = ortvalue.numpy()
        else:
            self._targets.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else value._value for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._targets.clear()

    def synchronize_inputs(self) -> None:
        """Host memory needs no waiting for."""

    def synchronize_outputs(self) -> None:
        """Host memory needs no waiting for."""

    def _output_type(self, name: str) -> str:
        if name not in self._output_types:
            raise RuntimeError(f"the model has no output named {name!r}")
        return self._output_types[name]

    def _direct_targets(self) -> dict[str, Array]:
        """Those that a Program may write to as it runs, since they overlap no input and no other output."""
        taken = [value for value in self._inputs.values() if isinstance(value, np.ndarray)]
        direct = {}
        for name, target in self._targets.items():
            if not any(np.may_share_memory(target, other) for other in taken):
                direct[name] = target
            taken.append(target)
        return direct

    def _run(self, run: Callable[[list[str], Mapping[str, Any], dict[str, Array]], dict[str, Any]]) -> None:
        if not self._outputs:
            raise RuntimeError("Error in execution: no output is bound")
        direct = self._direct_targets()
        for name, result in run(list(self._outputs), self._inputs, direct).items():
            target = self._targets.get(name)
            if target is None:
                self._outputs[name] = OrtValue(result, self._output_types[name])
            elif name not in direct:
                if not isinstance(result, np.ndarray) or (result.dtype, result.shape) != (target.dtype, target.shape):
                    raise RuntimeError(
                        f"Error in execution: output {name!r} does not fit the {target.dtype}{list(target.shape)} "
                        "that is bound to it"
                    )
                target[...] = result
