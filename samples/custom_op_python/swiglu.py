"""SwiGLU as a custom operator in Python: swish(gate) * value, where the last axis holds gate, then value."""

import numpy as np
from numpy.typing import NDArray

import tenon

Floats = NDArray[np.float32]
Shape = tuple[int | tenon.Size, ...]


def shape(x: Shape) -> Shape:
    tenon.require(x[-1] % 2 == 0, "gate and value must have one length")
    return (*x[:-1], x[-1] // 2)


def gradient(dy: Floats, x: Floats, *, beta: float) -> Floats:
    gate, value = np.split(x, 2, axis=-1)
    sigmoid = 1 / (1 + np.exp(-beta * gate))
    slope = sigmoid * (1 + beta * gate * (1 - sigmoid))
    return np.concatenate([dy * value * slope, dy * gate * sigmoid], axis=-1)


@tenon.custom_op("example.swiglu.SwiGLU", "x: float32 -> y: float32", shape=shape, gradient=gradient)
def swiglu(x: Floats, *, beta: float = 1.0) -> Floats:
    gate, value = np.split(x, 2, axis=-1)
    return np.asarray(gate / (1 + np.exp(-beta * gate)) * value)


if __name__ == "__main__":
    print(swiglu(tenon.tensor([[1.0, 2.0, 3.0, 4.0]]), beta=2.0))
