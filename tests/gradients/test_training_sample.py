"""The training sample learns, and `tenon run` runs the model that it saves."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx

BUILD = Path(__file__).resolve().parents[2] / "build"


def output_of(*command: str | Path) -> str:
    environment = {"TENON_PLUGIN_PATH": str(BUILD / "stage/lib/tenon")}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_sample_trains_a_classifier_that_tenon_runs(tmp_path: Path) -> None:
    report = output_of(BUILD / "staged/samples/train_digits", tmp_path)
    model = tmp_path / "digits.onnx"
    onnx.checker.check_model(model, full_check=True)

    feed = f"drawing={tmp_path / 'drawing.npy'}"
    output_of(BUILD / "stage/bin/tenon", "run", model, "--input", feed, "--outputs", tmp_path / "results")
    guesses = np.load(tmp_path / "results/chances.npy").argmax(axis=1)
    share_right = np.mean(guesses == np.load(tmp_path / "digits.npy"))
    assert share_right > 0.95
    assert re.search(rf"^{100 * share_right:g}% of new drawings", report, re.MULTILINE)
