"""Runtimes, and the one that serves calls which name no other."""

from __future__ import annotations

from typing import Unpack

from . import _native
from ._settings import Options, Settings


class Runtime:
    """Started backends, loaded plugins and a thread pool. Its Programs and tensors keep it alive."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._start(Settings.of(options))

    def _start(self, settings: Settings) -> None:
        self._settings = settings
        self._native = _native.Runtime.start(settings.resolve())

    @classmethod
    def _with(cls, settings: Settings) -> Runtime:
        runtime = cls.__new__(cls)
        runtime._start(settings)
        return runtime

    def operators(self) -> list[str]:
        """The operators that can be called, each with its domain in front unless it is a standard one."""
        return self._native.operator_names()

    def seed(self, number: int, /, device: str | None = None) -> None:
        """Starts the random numbers of eager calls again, on one device or with a different sequence on each."""
        if not 0 <= number < 2**64:
            raise ValueError(f"a seed must be from 0 to 2**64 - 1, got {number}")
        (self._native if device is None else _native.Device.of(self._native, device)).seed(number)

    def wait(self) -> None:
        """Waits for all queued calls, and raises the first fault that nothing has reported yet."""
        self._native.wait()

    def trim_memory(self) -> None:
        """Frees what eager calls keep only to be faster."""
        self._native.trim_memory()


# A dict, since `setdefault` settles a race between threads with no lock that a fork could leave held.
_default: dict[None, Runtime] = {}


def default_runtime() -> Runtime:
    """The runtime of whatever names no other. Unless `configure` came first, it starts with no settings."""
    return _default.get(None) or _default.setdefault(None, Runtime())


def configure(**options: Unpack[Options]) -> Runtime:
    """Replaces the default runtime. Tensors and Programs stay with the one that made them."""
    runtime = _default[None] = Runtime(**options)
    return runtime


def default_settings() -> Settings:
    current = _default.get(None)
    return current._settings if current else Settings.of({})


def runtime_with(settings: Settings) -> Runtime:
    """The default runtime if it has these settings, else a new one."""
    return default_runtime() if settings == default_settings() else Runtime._with(settings)


def find_device(name: str | None, runtime: Runtime | None) -> _native.Device:
    return _native.Device.of((runtime or default_runtime())._native, name or "")


def seed(number: int, /, device: str | None = None) -> None:
    """Starts the random numbers of the default runtime's eager calls again."""
    default_runtime().seed(number, device)


def wait() -> None:
    """Waits for all calls that the default runtime has queued, and raises the first fault that nothing has reported."""
    default_runtime().wait()
