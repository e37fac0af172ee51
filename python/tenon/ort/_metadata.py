"""A model's inputs, outputs and metadata, as ONNX Runtime describes them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._memory import DTYPES, number_of
from .._program import Program
from .._records import ValueInfo

_OWN_NAMES = {"float32": "float", "float64": "double", "object": "string", "float8_e8m0fnu": "float8e8m0"} | {
    f"{name}fn": name.replace("_", "") for name in ("float4_e2m1", "float6_e2m3", "float6_e3m2")
}


def element_name(dtype: np.dtype[Any]) -> str:
    name = DTYPES[number_of(dtype)].name
    return _OWN_NAMES.get(name, name.replace("_", ""))


def type_string(
    dtype: np.dtype[Any] | None, key_dtype: np.dtype[Any] | None = None, *, is_sequence: bool = False
) -> str:
    text = f"tensor({'undefined' if dtype is None else element_name(dtype)})"
    text = text if key_dtype is None else f"map({element_name(key_dtype)},{text})"
    return f"seq({text})" if is_sequence else text


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    #: Each size is a number, the file's label, or None. It is empty if the rank is unknown, too.
    shape: list[int | str | None]


def _node_arg(info: ValueInfo, sizes: list[int | str | None]) -> NodeArg:
    text = type_string(info.dtype, info.key_dtype, is_sequence=info.is_sequence)
    return NodeArg(info.name, f"optional({text})" if info.is_optional else text, [] if info.is_sequence else sizes)


def input_arg(info: ValueInfo, dims: Mapping[str, int]) -> NodeArg:
    return _node_arg(
        info, [dims.get(size, size) if isinstance(size, str) else size for size in info.declared_shape or ()]
    )


def output_arg(info: ValueInfo, labels: Collection[str]) -> NodeArg:
    """Inference fills in what the file leaves open, with a number or with one of the inputs' labels."""
    inferred = [size if isinstance(size, int) or size in labels else None for size in info.shape or ()]
    declared = info.declared_shape
    if declared is None or info.shape is None or len(declared) != len(inferred):
        return _node_arg(info, list(declared or ()) if info.shape is None else inferred)
    pairs = zip(declared, inferred, strict=True)
    return _node_arg(info, [found if isinstance(found, int) or stated is None else stated for stated, found in pairs])


def input_labels(program: Program) -> set[str]:
    return {size for info in program.inputs for size in info.declared_shape or () if isinstance(size, str)}


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(program: Program) -> ModelMetadata:
    metadata = program.metadata
    return ModelMetadata(
        producer_name=metadata.producer_name,
        graph_name=metadata.graph_name,
        domain=metadata.domain,
        description=metadata.doc_string,
        graph_description=metadata.graph_doc_string,
        # ONNX Runtime gives the largest int64 for a model that states none.
        version=metadata.model_version or 2**63 - 1,
        custom_metadata_map=dict(metadata.properties),
    )
