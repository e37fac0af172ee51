"""Models with their real weights from the Hugging Face hub, and real inputs for them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from feeds import Feed

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
# "A mortise takes a tenon, and the joint holds without glue."
PHONEMES = "ɐ mˈɔːɹtɪs tˈeɪks ɐ tˈɛnən, ænd ðə dʒˈɔɪnt hˈoʊldz wɪðˌaʊt ɡlˈuː."  # noqa: RUF001


def _fetch(repository: str, name: str) -> Path:
    # The hub's packages are imported late, since the tests read the list of cases without them.
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def _download(repository: str, name: str, file: Path) -> None:
    shutil.copyfile(_fetch(repository, name), file)


def _build_with_genai(precision: str, folder: Path) -> None:
    """Writes a folder, since onnxruntime-genai wants its config beside the model."""
    from huggingface_hub import snapshot_download

    with tempfile.TemporaryDirectory() as cache:
        command: list[str | Path] = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        command += ["-i", snapshot_download(SMOLLM), "-o", folder, "-p", precision, "-c", cache]
        # Its wheel would bring in the system's libstdc++, which can be too old for PyTorch.
        environment = os.environ | {"LD_LIBRARY_PATH": f"{sys.prefix}/lib", "TQDM_DISABLE": "1"}
        command += ["--extra_options", "hf_token=false"]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)


MAKERS: dict[str, Callable[[Path], None]] = {
    "hub_minilm": partial(_download, MINILM, "onnx/model.onnx"),
    "hub_minilm_int8": partial(_download, MINILM, "onnx/model_quantized.onnx"),
    "hub_piper": partial(_download, PIPER, VOICE),
    "smollm_int4": partial(_build_with_genai, "int4"),
    "smollm_float32": partial(_build_with_genai, "fp32"),
}


def _tokenizer(repository: str) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(_fetch(repository, "tokenizer.json")))


def _prose() -> str:
    return " ".join((Path(__file__).resolve().parents[1] / "LICENSE").read_text().split())


def passage() -> list[Feed]:
    """128 tokens of English for MiniLM."""
    tokenizer = _tokenizer(MINILM)
    tokenizer.enable_truncation(128)
    tokens = np.array([tokenizer.encode(_prose()).ids], np.int64)
    return [{"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}]


def utterance() -> list[Feed]:
    """A sentence for Piper, with the noise turned off so that the engines can agree."""
    numbers = json.loads(_fetch(PIPER, f"{VOICE}.json").read_text())["phoneme_id_map"]
    tokens = np.array([[numbers[sign][0] for sign in "_".join(f"^{PHONEMES}$")]], np.int64)
    scales = np.array([0, 1, 0], np.float32)
    return [{"input": tokens, "input_lengths": np.array([tokens.size], np.int64), "scales": scales}]


def prompt(length: int) -> list[int]:
    """That many tokens of English for SmolLM2."""
    tokens: list[int] = np.resize(_tokenizer(SMOLLM).encode(_prose()).ids, length).tolist()
    return tokens
