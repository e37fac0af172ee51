"""The BCQ benchmark runs, on a matrix too small to say anything about speed."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "benchmarks/bcq.py"


def test_it_prints_both_times_and_fails_below_the_ratio_asked_for():
    command = [sys.executable, SCRIPT, "--size", "70", "--seconds", "0.01", "--at-least", "inf"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert [line[:18].strip() for line in done.stdout.splitlines()] == ["BCQFullyConnected", "Gemm", "Gemm / BCQ"]
    assert done.returncode == 1
