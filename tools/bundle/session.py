"""Runs the bundle's commands against a deadline, and reports to the terminal and the log as it goes."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TextIO

HERE = Path(__file__).resolve().parent
TENON = HERE / "bin/tenon"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
VERDICTS = ("passed", "failed", "skipped")

#: Gives what there is to say about a pass.
Check = Callable[[], str]


class CheckError(Exception):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        #: All that the command printed.
        self.output = output


class SkippedError(Exception):
    pass


def library_path() -> str:
    """The user's folders, then NVIDIA's wheels, which PyTorch brings, then a toolkit."""
    wheels = [folder for top in sys.path for folder in sorted(Path(top).glob("nvidia/*/lib"))]
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, wheels), str(TOOLKIT / "lib64")]
    return ":".join(filter(None, folders))


def stop(process: subprocess.Popen[str]) -> None:
    """With the children that it has forked."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Session:
    def __init__(self, arguments: argparse.Namespace, log: TextIO) -> None:
        self.arguments = arguments
        self.backend: str = arguments.backends.split(",")[0]
        #: PyTorch's name for where the backend runs.
        self.device = "cuda" if self.backend == "cuda" else "cpu"
        self.verdicts: Counter[str] = Counter()
        self._log = log
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[str]] = set()
        self._start = time.monotonic()

    def begin(self, part: str) -> None:
        self._start = time.monotonic()
        self.say(f"== {part}")

    def note(self, text: str) -> None:
        with self._lock:
            print(f"{time.monotonic() - self._start:5.0f} s  {text}", file=self._log, flush=True)

    def say(self, text: str) -> None:
        self.note(text)
        with self._lock:
            print(text, flush=True)

    def check(self, name: str, check: Check) -> None:
        try:
            verdict, detail = "passed", check()
        except CheckError as fault:
            verdict, detail = "failed", str(fault)
        except SkippedError as reason:
            verdict, detail = "skipped", str(reason)
        with self._lock:
            self.verdicts[verdict] += 1
        self.say(f"{verdict:8}{name}{': ' if detail else ''}{detail}")

    def check_together(self, checks: Mapping[str, Check]) -> None:
        """For what is not timed."""
        with ThreadPoolExecutor(self.arguments.jobs) as pool:
            try:
                list(pool.map(self.check, checks.keys(), checks.values()))
            except KeyboardInterrupt:
                self._start = -self.arguments.limit
                for process in list(self._running):
                    stop(process)
                raise

    def output_of(self, *command: str | Path, is_shown: bool = False) -> str:
        """Runs a command in the time that the part has left. Each line goes to the log as it comes."""
        seconds = self._start + self.arguments.limit - time.monotonic()
        if seconds <= 0:
            raise CheckError("the part's time was up before this began; --limit allows more")
        # PyTorch finds its own libraries, and the backend then shares them.
        is_python = command[0] == sys.executable
        variables = {"PYTHONPATH": str(HERE / "python")} if is_python else {"LD_LIBRARY_PATH": library_path()}
        process = subprocess.Popen(
            command,
            env=os.environ | variables,
            text=True,
            errors="replace",
            start_new_session=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self._running.add(process)
        self.note(f"[{process.pid}] $ {' '.join(map(str, command))}")

        def copy(pipe: IO[str] | None, lines: list[str]) -> None:
            for line in pipe or ():
                lines.append(line.rstrip())
                (self.say if is_shown else self.note)(f"  [{process.pid}] {lines[-1]}")

        printed: list[str] = []
        complaints: list[str] = []
        with process, ThreadPoolExecutor(2) as readers:
            readers.submit(copy, process.stdout, printed)
            readers.submit(copy, process.stderr, complaints)
            try:
                status = process.wait(seconds)
                fault = f"exit status {status}" if status else None
            except subprocess.TimeoutExpired:
                fault = f"no result after {seconds:.0f} s; --limit allows more"
            finally:
                stop(process)
                self._running.discard(process)
        if fault:
            telling = [line for line in printed + complaints if not line.lower().startswith(("pass", "skip"))]
            raise CheckError("\n    ".join([fault, *telling[-20:]]), "\n".join(printed + complaints))
        return "\n".join(printed)

    def last_line_of(self, *command: str | Path, is_shown: bool = False) -> str:
        return self.output_of(*command, is_shown=is_shown).strip().rpartition("\n")[2]

    def script(self, name: str, *words: str | Path) -> str:
        """The last line that one of the bundle's PyTorch scripts prints."""
        return self.last_line_of(sys.executable, HERE / name, *words, "--device", self.device)

    def require_package(self) -> None:
        if not any(HERE.glob(f"python/tenon/_native{sysconfig.get_config_var('EXT_SUFFIX')}")):
            version = sysconfig.get_python_version()
            raise SkippedError(f"the bundle has no package for Python {version}; `./dev bundle {version}` adds it")
