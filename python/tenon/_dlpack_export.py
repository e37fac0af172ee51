"""The producer's side of the DLPack protocol."""

from __future__ import annotations

import operator
from typing import Any

from . import _native
from ._errors import UnsupportedError
from ._memory import DLPACK_HOST

_UNLISTED_DEVICE = (12, 0)
#: The consumer's streams are to be left alone.
_NO_STREAM = -1


def dlpack_device(tensor: Any) -> tuple[int, int]:
    return DLPACK_HOST if tensor.device == "cpu" else _native.dlpack_device(_native.device(tensor)) or _UNLISTED_DEVICE


def _on_device(tensor: Any, stream: Any, copy: bool | None) -> _native.Dense:
    handle = 0 if stream is None else operator.index(stream)
    if handle < _NO_STREAM:
        raise ValueError(f"a stream is None, -1 or a handle, got {stream!r}")
    # With none to hold up, the host waits.
    handle = 0 if handle == _NO_STREAM else handle or _native.default_stream(_native.device(tensor))
    return _native.share_device_memory(tensor.to_storage("dense").detach() if copy else tensor, handle)


def to_dlpack(
    tensor: Any, stream: Any, max_version: tuple[int, int] | None, device: tuple[int, int] | None, copy: bool | None
) -> Any:
    own = _native.dlpack_device(_native.device(tensor))
    wanted = tuple(device or dlpack_device(tensor))
    if wanted == own and (copy or tensor.storage == "dense"):
        dense, is_shared = _on_device(tensor, stream, copy), not copy
    else:
        is_viewable = _native.is_viewable(tensor)
        may_copy = copy or (copy is None and device is not None)
        if wanted != DLPACK_HOST or not (is_viewable or may_copy):
            raise BufferError(
                "DLPack shares dense tensors, on the host or where the backend has tenon.interop, and copies to the "
                f"host. It cannot give {tensor._description()} for device {wanted}"
            )
        if stream is not None:
            raise ValueError(f"for host memory, DLPack's stream must be None, got {stream!r}")
        is_shared = is_viewable and not copy
        dense = _native.view(tensor) if is_shared else _native.read(tensor)
    try:
        capsule = dense.export_dlpack().__dlpack__(max_version=max_version)
    except UnsupportedError as fault:
        raise BufferError(str(fault)) from None
    if not is_shared:
        _native.mark_as_copied(capsule)
    return capsule
