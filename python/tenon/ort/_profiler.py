"""The profile of a session, as the Chrome trace that ONNX Runtime writes."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from .._modes import profile


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._start = time.perf_counter()
        self._file = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._events: list[dict[str, Any]] = []

    @contextmanager
    def covering_run(self) -> Iterator[None]:
        """Tenon gives each step's time but not its start, so the steps are laid end to end, the slowest first."""
        start = time.perf_counter()
        with profile() as steps:
            yield
        self._add("Session", "model_run", start, time.perf_counter() - start)
        for step in steps.by_node:
            self._add("Node", f"{step.node}_kernel_time", start, step.seconds, op_name=step.op, provider=step.backend)
            start += step.seconds

    def write(self) -> str:
        Path(self._file).write_text(json.dumps(self._events))
        return self._file

    def _add(self, category: str, name: str, start: float, seconds: float, **details: str) -> None:
        self._events.append(
            {
                "cat": category,
                "name": name,
                "ph": "X",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": round((start - self._start) * 1e6),
                "dur": round(seconds * 1e6),
                "args": details,
            }
        )
