"""Trains digits.onnx, a small convolutional net that reads 16 by 16 drawings, on digits that it draws itself."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.floating]
Labels = NDArray[np.int64]
SIDE, STEPS, BATCH = 16, 900, 32

# The ways to draw each digit. A pair of figures is a point, across and down, and a comma lifts the pen.
STROKES = [
    ["40 11 04 07 29 69 87 82 60 40", "00 80 89 09 00"],
    ["40 49", "22 50 59", "22 40 49, 19 79"],
    ["02 20 60 82 74 09 89", "00 80 84 04 09 89"],
    ["01 30 60 82 64 34 65 87 69 29 08", "00 80 89 09, 24 84"],
    ["69 60 06 86", "00 05 85, 70 79"],
    ["80 10 04 54 86 78 49 08", "80 00 04 84 89 09"],
    ["70 30 04 07 29 69 87 75 44 05", "80 00 09 89 84 04"],
    ["00 80 39", "01 00 80 79", "00 80 39, 35 85"],
    ["44 12 20 60 72 44 07 29 69 87 44", "00 80 89 09 00, 04 84"],
    ["83 55 24 02 20 60 82 86 59 19", "84 04 00 80 89"],
]

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
digits (float[batch, 1, 16, 16] drawing) => (float[batch, 10] chances) {
    edges = Conv <pads = [1, 1, 1, 1]> (drawing, edge_weight, edge_bias)
    strong_edges = Relu(edges)
    coarse_edges = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (strong_edges)
    curves = Conv <pads = [1, 1, 1, 1]> (coarse_edges, curve_weight, curve_bias)
    strong_curves = Relu(curves)
    coarse_curves = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (strong_curves)
    features = Flatten(coarse_curves)
    scores = Gemm(features, digit_weight, digit_bias)
    chances = Softmax(scores)
}
"""


def draw(digit: int, random: np.random.Generator) -> Array:
    """One of the digit's forms, with an unsteady hand, and at a random size, slant, place and thickness."""
    form = STROKES[digit][random.integers(len(STROKES[digit]))]
    warp = np.diag([random.uniform(0.75, 1.35), random.uniform(1.0, 1.45)]) + random.normal(0, 0.08, (2, 2))
    centre = (SIDE - 1) / 2 + random.uniform(-1.3, 1.3, 2)
    lines = []
    for stroke in form.split(","):
        points = np.array([[int(figure) for figure in pair] for pair in stroke.split()]) - (4, 4.5)
        points = (points + random.normal(0, 0.25, points.shape)) @ warp + centre
        lines.append(np.linspace(points[:-1], points[1:], 16).reshape(-1, 2))
    across, down = np.concatenate(lines).T
    rows, columns = np.mgrid[:SIDE, :SIDE, :1][:2]
    distances = np.hypot(columns - across, rows - down).min(axis=-1)
    return np.asarray(distances < random.uniform(0.55, 1.3), np.float32)


def draw_batch(count: int, random: np.random.Generator) -> tuple[Array, Labels]:
    digits = random.integers(10, size=count)
    return np.stack([draw(digit, random) for digit in digits])[:, None], digits


def windows(images: Array) -> Array:
    return sliding_window_view(np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))


def convolve(images: Array, weight: Array) -> Array:
    return np.asarray(np.einsum("nchwij,ocij->nohw", windows(images), weight, optimize=True))


def doubled(images: Array) -> Array:
    return images.repeat(2, axis=2).repeat(2, axis=3)


def evaluate(weights: dict[str, Array], images: Array, digits: Labels) -> tuple[Array, dict[str, Array]]:
    """Returns the chances of each digit, and the gradients of the cross-entropy."""
    tape = []
    for layer in ("edge", "curve"):
        sums = convolve(images, weights[f"{layer}_weight"]) + weights[f"{layer}_bias"][:, None, None]
        pooled = np.maximum(sliding_window_view(sums, (2, 2), axis=(2, 3))[:, :, ::2, ::2].max(axis=(4, 5)), 0)
        tape.append((layer, images, sums == doubled(pooled)))
        images = pooled
    features = images.reshape(len(images), -1)
    scores = features @ weights["digit_weight"] + weights["digit_bias"]
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)

    slope = (chances - np.eye(10, dtype=np.float32)[digits]) / len(digits)
    gradients = {"digit_weight": features.T @ slope, "digit_bias": slope.sum(axis=0)}
    slope = (slope @ weights["digit_weight"].T).reshape(images.shape)
    for layer, inputs, is_kept in reversed(tape):
        slope = doubled(slope) * is_kept
        gradients[f"{layer}_weight"] = np.einsum("nchwij,nohw->ocij", windows(inputs), slope, optimize=True)
        gradients[f"{layer}_bias"] = slope.sum(axis=(0, 2, 3))
        slope = convolve(slope, weights[f"{layer}_weight"].swapaxes(0, 1)[:, :, ::-1, ::-1])
    return chances, gradients


def train(random: np.random.Generator) -> dict[str, Array]:
    weights: dict[str, Array] = {}
    for layer, shape, width in [("edge", (8, 1, 3, 3), 8), ("curve", (16, 8, 3, 3), 16), ("digit", (256, 10), 10)]:
        weights[f"{layer}_weight"] = random.normal(0, np.sqrt(2 * width / np.prod(shape)), shape).astype(np.float32)
        weights[f"{layer}_bias"] = np.zeros(width, np.float32)
    speeds = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for step in range(STEPS):
        for name, gradient in evaluate(weights, *draw_batch(BATCH, random))[1].items():
            speeds[name] = 0.9 * speeds[name] + gradient
            weights[name] -= 0.02 * (1 - step / STEPS) * speeds[name]
    return weights


def main() -> None:
    random = np.random.default_rng(7)
    weights = train(random)
    images, digits = draw_batch(1000, random)
    print(
        f"{np.mean(evaluate(weights, images, digits)[0].argmax(axis=1) == digits):.1%} of new drawings are read right"
    )

    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(weight, name) for name, weight in weights.items())
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("digits.onnx"))


if __name__ == "__main__":
    main()
