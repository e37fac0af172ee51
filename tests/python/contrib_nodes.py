"""Runs one com.microsoft node, for tests that compare it with its formula in NumPy."""

import numpy as np
import onnx
from onnx import helper

import tenon

SEEDED = np.random.default_rng


def normal(rng, *shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def node_model(op, inputs, output_count, attributes, fed, named_axes):
    """The inputs at the positions `fed` are the graph's, with names for their first axes. The rest are constants."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    outputs = [f"y{position}" for position in range(output_count)]
    feeds = {
        name: value
        for position, (name, value) in enumerate(zip(names, inputs, strict=True))
        if name and position in fed
    }
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(value.dtype),
            [f"{name}_{axis}" if axis < named_axes else size for axis, size in enumerate(value.shape)],
        )
        for name, value in feeds.items()
    ]
    constants = [
        onnx.numpy_helper.from_array(value, name)
        for name, value in zip(names, inputs, strict=True)
        if name and name not in feeds
    ]
    node = helper.make_node(op, names, outputs, domain="com.microsoft", **attributes)
    graph = helper.make_graph(
        [node], "g", declared, [helper.make_empty_tensor_value_info(name) for name in outputs], constants
    )
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds


def run_node(op, inputs, output_count=1, *, fed=(0,), named_axes=0, backends=("cpu-onednn", "reference"), **attributes):
    model, feeds = node_model(op, inputs, output_count, attributes, fed, named_axes)
    return list(tenon.load(model, backends=backends).run(feeds).values())


def check_node(op, inputs, expected, *, fed=(0,), most_named_axes=9, tolerance=2e-5, **attributes):
    """On both backends, with fixed sizes and constant weights, and again with everything fed and no size known."""
    for backends in (["cpu-onednn", "reference"], ["reference"]):
        for feeding in ({"fed": fed}, {"fed": range(len(inputs)), "named_axes": most_named_axes}):
            results = run_node(op, inputs, len(expected), backends=backends, **feeding, **attributes)
            for result, wanted in zip(results, expected, strict=True):
                assert result.shape == wanted.shape
                np.testing.assert_allclose(
                    result.astype(np.float64), wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=0)
                )
