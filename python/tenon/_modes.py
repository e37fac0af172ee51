"""`with` blocks that change or watch what their thread calls. Each also works as a decorator."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import _native
from ._calls import as_operand
from ._errors import InvalidError
from ._memory import to_numpy
from ._records import NodeEvent, Profile, ProfileEntry
from ._runtime import Runtime, find_device
from ._tensor import Tensor


@contextmanager
def holding(begin: Callable[..., _native.Mode], *arguments: Any) -> Iterator[_native.Mode]:
    mode = begin(*arguments)
    try:
        yield mode
    finally:
        mode.end()


@contextmanager
def record(enabled: bool = True) -> Iterator[None]:
    """Calls on variables, and on what follows from them, go on a tape. `record(False)` pauses an outer block."""
    with holding(_native.Mode.recording, bool(enabled)):
        yield


def gradients(
    results: Tensor | Sequence[Tensor],
    sources: Tensor | Sequence[Tensor],
    seeds: Sequence[Any] = (),
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
) -> list[Tensor]:
    """The gradients of the sum of the results for any recorded tensors. It changes no `grad`."""
    ends, starts = ([side] if isinstance(side, Tensor) else list(side) for side in (results, sources))
    if len(seeds) not in (0, len(ends)):
        raise InvalidError(f"there are {len(seeds)} seeds for {len(ends)} results")
    given = [as_operand(seed, _native.device(end), end.dtype) for seed, end in zip(seeds, ends, strict=False)]
    return _native.gradients(ends, starts, given, retain_graph, create_graph)


@contextmanager
def training(enabled: bool = True) -> Iterator[None]:
    """Dropout, BatchNormalization and their kin get `training_mode`, unless a call gives it."""
    with holding(_native.Mode.training, bool(enabled)):
        yield


@contextmanager
def deferred(enabled: bool = True) -> Iterator[None]:
    """Calls are checked, but compute nothing until something reads their results."""
    with holding(_native.Mode.deferred, bool(enabled)):
        yield


@contextmanager
def bulk(size: int = 16) -> Iterator[None]:
    """A worker is woken once for every `size` queued calls, or when someone waits."""
    with holding(_native.Mode.bulk, max(size, 0)):
        yield


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Names the calls for monitors and profiles. Scopes nest, as in "encoder/layer1"."""
    with holding(_native.Mode.scope, name):
        yield


@contextmanager
def lent_stream(stream: Any, device: str, *, runtime: Runtime | None = None) -> Iterator[None]:
    """Whatever uses memory that DLPack shares on the device keeps order with this stream, in place of the default one.

    `stream` is a native handle, such as the `cuda_stream` of a PyTorch stream. It must outlive the block.
    """
    if not 0 <= operator.index(stream) < 2**64:
        raise InvalidError(f"{stream} is not the handle of a stream")
    with holding(_native.Mode.lent_stream, find_device(device, runtime), operator.index(stream)):
        yield


@contextmanager
def cancellation(timeout: float | None = None) -> Iterator[Callable[[], None]]:
    """Gives a function that any thread may call to stop the block's runs and waits, which then raise FailedError.

    They also stop once `timeout` seconds have passed.
    """
    if timeout is not None and not timeout >= 0:
        raise InvalidError(f"a timeout cannot be {timeout}")
    with holding(_native.Mode.cancellation, math.inf if timeout is None else float(timeout)) as mode:
        yield mode.cancel


@contextmanager
def monitor() -> Iterator[list[NodeEvent]]:
    """Gives a list that, once the block has ended, holds each step with copies of its inputs and outputs."""
    events: list[NodeEvent] = []
    with holding(_native.Mode.monitor) as mode:
        try:
            yield events
        finally:
            for op, backend, nodes, within, inputs, outputs in mode.take_events():
                taken, given = ([to_numpy(value) for value in side] for side in (inputs, outputs))
                events.append(NodeEvent(op=op, backend=backend, nodes=nodes, scope=within, inputs=taken, outputs=given))


def _entries(mode: _native.Mode, *, is_by_scope: bool) -> list[ProfileEntry]:
    return [
        ProfileEntry(scope=within, node=node, op=op, backend=backend, runs=runs, seconds=seconds, bytes=size)
        for within, node, op, backend, runs, seconds, size in mode.profile_entries(is_by_scope)
    ]


@contextmanager
def profile() -> Iterator[Profile]:
    """Gives a Profile that, once the block has ended, holds the time and the memory of each step."""
    result = Profile(by_node=[], by_scope=[])
    with holding(_native.Mode.profile) as mode:
        try:
            yield result
        finally:
            result.by_node = _entries(mode, is_by_scope=False)
            result.by_scope = _entries(mode, is_by_scope=True)
