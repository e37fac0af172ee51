"""Plain data that Programs and `with` blocks report. Fields go by name, so that a later release can add some."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._memory import Value


@dataclass(frozen=True, kw_only=True)
class ValueInfo:
    """An input or output of a model."""

    name: str
    #: None if it is unknown. Strings are objects.
    dtype: np.dtype[Any] | None
    #: A size is a number, a Python expression of the inputs' dimensions, or None. None if the rank is unknown.
    shape: tuple[int | str | None, ...] | None
    is_sequence: bool
    is_optional: bool
    #: An input that need not be fed.
    has_default: bool
    #: Set for a map, or with `is_sequence` for a sequence of maps. Their values are of `dtype`.
    key_dtype: np.dtype[Any] | None = None
    #: As the file states it, right or wrong, with the file's own labels.
    declared_shape: tuple[int | str | None, ...] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What a model's file says about the model. A field that it leaves out is empty, or 0."""

    producer_name: str
    producer_version: str
    domain: str
    model_version: int
    doc_string: str
    graph_name: str
    graph_doc_string: str
    #: ONNX's `metadata_props`.
    properties: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class NodeEvent:
    """One step that has run: a node, or the nodes that a backend fused."""

    op: str
    backend: str
    #: The names of the model's nodes that the step covers; empty for an eager call.
    nodes: list[str]
    scope: str
    inputs: list[Value]
    outputs: list[Value]


@dataclass(frozen=True, kw_only=True)
class ProfileEntry:
    """The cost of one step, or of one scope."""

    scope: str
    #: The first node that the step covers; empty for an eager call.
    node: str
    op: str
    backend: str
    runs: int
    seconds: float
    #: Of the outputs and the scratch memory, over all runs.
    bytes: int


@dataclass(kw_only=True)
class Profile:
    """The slowest come first. A scope includes those inside it, so the scope "" is the total."""

    by_node: list[ProfileEntry]
    by_scope: list[ProfileEntry]
