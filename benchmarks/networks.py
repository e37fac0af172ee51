"""The networks of the training benchmark, written once over the layers that each library has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

Loss = Callable[[], Any]
RATE = 0.01
CLASSES = 10


class Layers(ABC):
    """Holds a network's seeded weights, and trains them by plain gradient descent."""

    def __init__(self, library: Any, threads: int) -> None:
        self.library = library
        self.random = np.random.default_rng(0)
        self.weights: list[Any] = []
        self.start(threads)

    def data(self, *shape: int) -> Any:
        return self.library.tensor(self.random.standard_normal(shape, np.float32))

    def labels(self, count: int) -> Any:
        return self.library.tensor(self.random.integers(0, CLASSES, count))

    def weight(self, *shape: int, mean: float = 0) -> Any:
        values = self.random.standard_normal(shape, np.float32) * 0.05 + mean
        self.weights.append(self.library.tensor(values, requires_grad=True))
        return self.weights[-1]

    def dense(self, inputs: int, outputs: int) -> Callable[[Any], Any]:
        weight, bias = self.weight(inputs, outputs), self.weight(outputs)
        return lambda x: x @ weight + bias

    @abstractmethod
    def start(self, threads: int) -> None: ...
    @abstractmethod
    def step(self, loss_of_batch: Loss) -> float: ...
    @abstractmethod
    def relu(self, x: Any) -> Any: ...
    @abstractmethod
    def cross_entropy(self, scores: Any, labels: Any) -> Any: ...
    @abstractmethod
    def convolve_normalize_pool(self, x: Any, weight: Any, scale: Any, bias: Any, *statistics: Any) -> Any: ...
    @abstractmethod
    def layer_norm(self, x: Any, scale: Any, bias: Any) -> Any: ...
    @abstractmethod
    def attend(self, query: Any, key: Any, value: Any, heads: int) -> Any: ...
    @abstractmethod
    def lstm(self, x: Any, weight: Any, recurrence: Any) -> Any:
        """The last state. The weights are in ONNX's shapes and order of gates."""


class TenonLayers(Layers):
    def start(self, threads: int) -> None:
        self.library.configure(threads=threads)
        self.ops = self.library.ops

    def step(self, loss_of_batch: Loss) -> float:
        with self.library.record():
            loss = loss_of_batch()
        loss.backward()
        for weight in self.weights:
            weight -= RATE * weight.grad
        self.library.wait()
        return float(loss)

    def relu(self, x: Any) -> Any:
        return self.ops.Relu(x)

    def cross_entropy(self, scores: Any, labels: Any) -> Any:
        return self.ops.SoftmaxCrossEntropyLoss(scores, labels)

    def convolve_normalize_pool(self, x: Any, weight: Any, scale: Any, bias: Any, *statistics: Any) -> Any:
        x = self.ops.Conv(x, weight, pads=[1, 1, 1, 1])
        x = self.ops.BatchNormalization(x, scale, bias, *statistics, training_mode=1, outputs=3)[0]
        return self.ops.MaxPool(self.relu(x), kernel_shape=[2, 2], strides=[2, 2])

    def layer_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        return self.ops.LayerNormalization(x, scale, bias)

    def attend(self, query: Any, key: Any, value: Any, heads: int) -> Any:
        return self.ops.Attention(query, key, value, q_num_heads=heads, kv_num_heads=heads)

    def lstm(self, x: Any, weight: Any, recurrence: Any) -> Any:
        return self.ops.LSTM(x, weight, recurrence, hidden_size=recurrence.shape[-1], outputs=2)[1][0]


class TorchLayers(Layers):
    def start(self, threads: int) -> None:
        self.library.set_num_threads(threads)
        self.functional = self.library.nn.functional

    def step(self, loss_of_batch: Loss) -> float:
        loss = loss_of_batch()
        loss.backward()
        with self.library.no_grad():
            for weight in self.weights:
                weight.sub_(weight.grad, alpha=RATE)
                weight.grad = None
        return float(loss.detach())

    def relu(self, x: Any) -> Any:
        return x.relu()

    def cross_entropy(self, scores: Any, labels: Any) -> Any:
        return self.functional.cross_entropy(scores, labels)

    def convolve_normalize_pool(self, x: Any, weight: Any, scale: Any, bias: Any, *statistics: Any) -> Any:
        x = self.functional.conv2d(x, weight, padding=1)
        return self.functional.max_pool2d(self.functional.batch_norm(x, *statistics, scale, bias, True).relu(), 2)

    def layer_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        return self.functional.layer_norm(x, scale.shape, scale, bias)

    def attend(self, query: Any, key: Any, value: Any, heads: int) -> Any:
        split = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
        return self.functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)

    def lstm(self, x: Any, weight: Any, recurrence: Any) -> Any:
        matrices = [matrix.reshape(4, -1)[[0, 2, 3, 1]].reshape(matrix.shape[1:]) for matrix in (weight, recurrence)]
        state = self.library.zeros(1, x.shape[1], recurrence.shape[-1])
        options = {"has_biases": False, "num_layers": 1, "dropout": 0, "bidirectional": False, "batch_first": False}
        return self.library.lstm(x, (state, state), matrices, train=True, **options)[1][0]


def mlp(layers: Layers) -> Loss:
    x, labels = layers.data(128, 784), layers.labels(128)
    first, second, head = layers.dense(784, 512), layers.dense(512, 512), layers.dense(512, CLASSES)
    return lambda: layers.cross_entropy(head(layers.relu(second(layers.relu(first(x))))), labels)


def cnn(layers: Layers) -> Loss:
    images, labels, head = layers.data(32, 3, 32, 32), layers.labels(32), layers.dense(64 * 8 * 8, CLASSES)
    blocks = [
        (
            layers.weight(n, inputs, 3, 3),
            layers.weight(n, mean=1),
            layers.weight(n),
            layers.data(n),
            layers.data(n) ** 2,
        )
        for inputs, n in ((3, 32), (32, 64))
    ]

    def loss() -> Any:
        x = images
        for block in blocks:
            x = layers.convolve_normalize_pool(x, *block)
        return layers.cross_entropy(head(x.reshape(32, -1)), labels)

    return loss


def transformer(layers: Layers) -> Loss:
    width = 256

    def encoder() -> Callable[[Any], Any]:
        query, key, value, merge = (layers.dense(width, width) for _ in range(4))
        up, down = layers.dense(width, 4 * width), layers.dense(4 * width, width)
        first, second = ((layers.weight(width, mean=1), layers.weight(width)) for _ in range(2))

        def encode(x: Any) -> Any:
            x = layers.layer_norm(x + merge(layers.attend(query(x), key(x), value(x), 4)), *first)
            return layers.layer_norm(x + down(layers.relu(up(x))), *second)

        return encode

    tokens, labels, head = layers.data(8, 64, width), layers.labels(8), layers.dense(width, CLASSES)
    lower, upper = encoder(), encoder()
    return lambda: layers.cross_entropy(head(upper(lower(tokens)).mean(1)), labels)


def lstm(layers: Layers) -> Loss:
    steps, labels, head = layers.data(32, 32, 128), layers.labels(32), layers.dense(256, CLASSES)
    weight, recurrence = layers.weight(1, 4 * 256, 128), layers.weight(1, 4 * 256, 256)
    return lambda: layers.cross_entropy(head(layers.lstm(steps, weight, recurrence)), labels)


NETWORKS: dict[str, Callable[[Layers], Loss]] = {"mlp": mlp, "cnn": cnn, "transformer": transformer, "lstm": lstm}
