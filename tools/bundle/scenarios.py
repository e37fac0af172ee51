"""The models of the bundle, and the sizes at which each is checked and timed."""

from collections.abc import Callable

from feeds import GPT2_CACHE, Feed, features, images, sentences

Feeds = Callable[[], list[Feed]]

_IMAGES: dict[str, Feeds] = {
    "traced": lambda: images(batch=2),
    "batch 1": lambda: images(batch=1),
    "batch 32": lambda: images(batch=32),
    "changing sizes": lambda: [images(batch)[0] for batch in (1, 4, 2, 8)],
}
_SENTENCES: dict[str, Feeds] = {
    "traced": lambda: sentences(3, 17),
    "batch 1": lambda: sentences(1, 128),
    "batch 32": lambda: sentences(32, 128),
    "changing sizes": lambda: sentences(1, 16, 100, 40, 128, 23, 64),
}
#: Calls take the feeds of a scenario in turn. The model is exported with "traced", in which no size is 1.
SCENARIOS: dict[str, dict[str, Feeds]] = {
    "resnet50": _IMAGES,
    "mobilenet_v2": _IMAGES,
    "minilm": _SENTENCES,
    "bert_base": _SENTENCES,
    "distilgpt2_step": {
        "traced": lambda: [GPT2_CACHE.step(past=9, length=5, batch=2)],
        "batch 1": lambda: [GPT2_CACHE.step(past=128)],
        "batch 32": lambda: [GPT2_CACHE.step(past=128, batch=32)],
    },
    "small_ops": {
        "traced": lambda: features(3, 16),
        "batch 1": lambda: features(1, 16),
        "batch 32": lambda: features(32, 16),
        "changing sizes": lambda: [features(batch, 16)[0] for batch in (1, 4, 2, 8)],
    },
}
DECODER = "distilgpt2_step"
DTYPES = ("float32", "float16")
