"""Unchanged packages from PyPI give the same results under `python -m tenon.ort` as on ONNX Runtime."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHON = ROOT / "build/clients/bin/python"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
VARIABLES = {
    "PYTHONPATH": str(ROOT / "build/stage/python"),
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="`./dev test clients` installs the clients")


def python(*arguments):
    return subprocess.run([PYTHON, *arguments], env=os.environ | VARIABLES, capture_output=True, text=True, check=False)


@pytest.fixture
def agreed(tmp_path):
    """Runs an app on both, compares the results, and gives Tenon's."""

    def run(app, *arguments, tolerance=1e-4):
        results = []
        for launcher in ([], ["-m", "tenon.ort"]):
            done = python(*launcher, Path(__file__).with_name("apps.py"), app, tmp_path / "results.npz", *arguments)
            assert done.returncode == 0, done.stderr
            with np.load(tmp_path / "results.npz") as saved:
                results.append(dict(saved))
        theirs, ours = results
        assert ["Tenon" in str(side.pop("runtime")) for side in results] == [False, True]
        assert ours.keys() == theirs.keys()
        for name, expected in theirs.items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(ours[name], expected, rtol=0, atol=tolerance, err_msg=name, strict=True)
            else:
                np.testing.assert_array_equal(ours[name], expected, err_msg=name, strict=True)
        return ours

    return run


@pytest.mark.parametrize("app", ["silero_vad", "faster_whisper"])
def test_a_voice_detector(agreed, app):
    results = agreed(app)
    assert len(results["spans"]) > 0
    assert results["chances"].min() < 0.1 < 0.5 < results["chances"].max()


def test_piper_speaks(agreed):
    script = "import sys, huggingface_hub as hub; print(hub.hf_hub_download(*sys.argv[1:]))"
    downloads = [python("-c", script, VOICE[0], VOICE[1] + suffix) for suffix in ("", ".json")]
    if any(download.returncode for download in downloads):
        pytest.skip("the voice cannot be downloaded")
    results = agreed("piper_voice", downloads[0].stdout.strip(), tolerance=5e-3)
    assert len(results) == 2 and all(len(sound) > 10_000 and sound.std() > 0.01 for sound in results.values())


def test_pipers_bundled_models_add_vowels(agreed):
    assert all(len(str(text)) > 25 for text in agreed("piper_diacritics").values())


def test_magika_tells_kinds_of_files(agreed):
    assert agreed("magika")["labels"].tolist() == ["python", "yaml", "shell"]
