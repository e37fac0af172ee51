"""Awaiting queued results in asyncio. However many there are, a loop watches one file descriptor for them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

from . import _native

if TYPE_CHECKING:
    import asyncio

Results = TypeVar("Results", bound=_native.TensorBase | Sequence[_native.TensorBase])


class _Waiters:
    """The futures that one loop has for tensors. The loop keeps this alive while there are any."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue = _native.CompletionQueue()
        self._tokens = itertools.count()
        self._futures: dict[int, asyncio.Future[None]] = {}

    async def wait_for(self, tensor: _native.TensorBase) -> None:
        token = next(self._tokens)
        if not self._futures:
            self._loop.add_reader(self._queue.fileno(), self._wake)
        self._futures[token] = self._loop.create_future()
        try:
            self._queue.watch(tensor, token)
            await self._futures[token]
        finally:
            del self._futures[token]
            if not self._futures and not self._loop.is_closed():
                self._loop.remove_reader(self._queue.fileno())

    def _wake(self) -> None:
        for token in self._queue.take():
            if (future := self._futures.get(token)) and not future.done():
                future.set_result(None)


#: By the identity of the loop, which an entry keeps alive.
_waiters: WeakValueDictionary[int, _Waiters] = WeakValueDictionary()


async def ready(results: Results, /) -> Results:
    """Waits for a tensor, or for several as a Program gives them, and leaves the event loop free meanwhile.

    It returns its argument, and raises what `wait` would. Cancelling it ends the wait, and not the work.
    """
    import asyncio  # It is slow to import, and whoever gets here has done so.

    tensors = list(results) if isinstance(results, Sequence) else [results]
    for tensor in tensors:
        if not isinstance(tensor, _native.TensorBase):
            raise TypeError(f"only tensors can be awaited, got {type(tensor).__name__}")
    for tensor in tensors:
        # Another task may queue a write before this one's turn comes.
        while not _native.is_ready(tensor):
            loop = asyncio.get_running_loop()
            waiters = _waiters.get(id(loop)) or _waiters.setdefault(id(loop), _Waiters(loop))
            await waiters.wait_for(tensor)
        _native.wait(tensor)
    return results
