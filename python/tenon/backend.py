"""ONNX's backend interface, as a module and as a class. It needs the `onnx` package.

Keywords such as `backends` and `plugins` are those of `tenon.load`. Others are for other backends, and are ignored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import onnx
from onnx.backend import base

from . import _native
from ._errors import Error, InvalidError, UnsupportedError
from ._memory import as_array, number_of
from ._program import Program, load
from ._runtime import Runtime
from ._settings import Options, PathLike

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _options_for(device: str, keywords: Mapping[str, Any]) -> Options:
    options = {name: value for name, value in keywords.items() if name in Options.__annotations__}
    kind, _, number = device.upper().partition(":")
    if kind == "CUDA":
        options.setdefault("backends", ["cuda", "cpu-onednn", "reference"])
        if number and "config" in options:
            raise InvalidError('with a config, give the device as "CUDA", and its number as backend.cuda.device')
        options.setdefault("config", {"backend": {"cuda": {"device": number or 0}}})
    elif kind != "CPU":
        raise UnsupportedError(f'the device must be "CPU" or "CUDA", got "{device}"')
    return cast(Options, options)


class BackendRep(base.BackendRep):
    def __init__(self, program: Program) -> None:
        self.program = program
        self._outputs = base.namedtupledict("Outputs", [info.name for info in program.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, one array, or a list: of all inputs, or of those with no default. Outputs go by name too.

        A dict holds the inputs by name, so a model's one map goes in a list.
        """
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            is_all = len(given) == len(self.program.inputs)
            names = [info.name for info in self.program.inputs if is_all or not info.has_default]
            if len(given) != len(names):
                raise InvalidError(f"the model takes {len(names)} inputs, but was given {len(given)}")
            inputs = dict(zip(names, given, strict=True))
        outputs = self.program.run(inputs)
        return self._outputs(*(outputs[info.name] for info in self.program.outputs))


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, Mapping):
        if not value:
            raise InvalidError(f'input "{name}" is an empty dict, which does not tell its types')
        key_type, value_type = (number_of(as_array(list(side)).dtype) for side in (value.keys(), value.values()))
        values = onnx.helper.make_tensor_type_proto(value_type, [])
        return onnx.helper.make_value_info(name, onnx.helper.make_map_type_proto(key_type, values))
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return onnx.helper.make_tensor_sequence_value_info(name, number_of(value[0].dtype), None)
    array = as_array(value)
    return onnx.helper.make_tensor_value_info(name, number_of(array.dtype), array.shape)


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto | PathLike | bytes, device: str = "CPU", **kwargs: Any) -> BackendRep:
        return BackendRep(load(model, runtime=kwargs.get("runtime"), **_options_for(device, kwargs)))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Takes a dict, or a list with a value for each input that is not omitted. `opset_version` names the opset."""
        names: Sequence[str] = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InvalidError(f"the node takes {len(names)} inputs, but was given {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        declared = [_declared(name, value) for name, value in inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        is_standard = node.domain in ("", "ai.onnx")
        # The installed onnx may know a newer opset than Tenon does.
        newest = min(onnx.defs.onnx_opset_version(), _native.latest_opset) if is_standard else 1
        opsets = [onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))]
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", declared, outputs),
            opset_imports=opsets,
            ir_version=onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True),
        )
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            if options := _options_for(device, {}):
                Runtime(**options)
        except Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
