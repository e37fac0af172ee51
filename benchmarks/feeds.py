"""Seeded inputs for the benchmark's models, and the names of their open axes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

Feed = dict[str, np.ndarray]

# The smallest vocabulary of any model.
VOCABULARY = 1000

_OPEN_AXES = {
    "pixels": {0: "batch"},
    "features": {0: "batch"},
    "tokens": {0: "batch", 1: "length"},
    "positions": {0: "batch", 1: "length"},
    "mask": {0: "batch", 1: "context"},
    "past": {0: "batch", 2: "past"},
}


def open_axes(name: str) -> dict[int, str]:
    """Inputs that are numbered, as `past_3` is, share their axes."""
    return _OPEN_AXES[name.partition("_")[0]]


def _normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _tokens(batch: int, length: int) -> np.ndarray:
    return np.random.default_rng(length).integers(1, VOCABULARY, (batch, length))


def images(batch: int = 1, side: int = 224) -> list[Feed]:
    return [{"pixels": _normal(batch, 3, side, side)}]


def features(*shape: int) -> list[Feed]:
    return [{"features": _normal(*shape)}]


def sentences(batch: int, *lengths: int) -> list[Feed]:
    """One feed for each length. The last token is padding, so that the mask matters."""
    return [
        {"tokens": _tokens(batch, length), "mask": np.tile(np.arange(length) < length - 1, (batch, 1)).astype(np.int64)}
        for length in lengths
    ]


def random_sentences(count: int, longest: int) -> list[Feed]:
    return sentences(1, *np.random.default_rng(0).integers(4, longest, count, endpoint=True))


def distinct_sizes(count: int) -> list[Feed]:
    """Up to 2,000 pairs of batch and length, starting with the largest, so that later ones need no more memory."""
    largest, *others = [(batch, length) for batch in range(25, 0, -1) for length in range(80, 0, -1)]
    np.random.default_rng(0).shuffle(others)
    return [{"tokens": _tokens(*size).astype(np.int32)} for size in [largest, *others][:count]]


@dataclass(frozen=True)
class Cache:
    """The shape of a decoder's keys and values."""

    layers: int
    heads: int
    head_size: int

    def step(self, past: int, length: int = 1, batch: int = 1) -> Feed:
        shape = (batch, self.heads, past, self.head_size)
        return {
            "tokens": _tokens(batch, length),
            "mask": np.ones((batch, past + length), np.int64),
            "positions": np.tile(np.arange(past, past + length), (batch, 1)),
            **{f"past_{index}": _normal(*shape, seed=index) for index in range(2 * self.layers)},
        }


GPT2_CACHE = Cache(layers=6, heads=12, head_size=64)
LLAMA_CACHE = Cache(layers=4, heads=2, head_size=64)


def save(feed: Feed, folder: Path) -> Path:
    """Writes the layout that `tenon` reads inputs from and writes outputs to."""
    folder.mkdir(parents=True)
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def load(folder: Path) -> Feed:
    return {file.stem: np.load(file) for file in folder.iterdir()}
