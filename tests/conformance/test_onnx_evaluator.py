"""Corners that ONNX's node tests leave out, against its reference evaluator or against values worked out here."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tenon

RANDOM = np.random.default_rng(29)
BACKENDS = [{}, {"backends": ["reference"]}]


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def small(limit, *shape, dtype=np.uint8):
    return RANDOM.integers(0, limit, shape, dtype)


def one_node(op, inputs, shapes="fixed", opset=29, **attributes):
    """A model and its feed. The sizes of the inputs are fixed, or named, or not even their ranks are declared."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(value.dtype),
            {"fixed": value.shape, "named": [f"{name}_{axis}" for axis in range(value.ndim)], "unknown": None}[shapes],
        )
        for name, value in feed.items()
    ]
    node = helper.make_node(op, names, ["y"], **attributes)
    graph = helper.make_graph([node], op, declared, [onnx.ValueInfoProto(name="y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), feed


def parsed(text, opset=29):
    return onnx.parser.parse_model(f'<ir_version: 14, opset_import: ["": {opset}]> main {text}')


def resize(mode, scale, roi=None, **more):
    inputs = [noise(2, 7), roi, np.float32([1, scale])]
    return "Resize", inputs, {"mode": "linear", "coordinate_transformation_mode": mode, **more}


EXTREMES = np.float32([0, -0.0, 5, -5, np.inf, -np.inf, np.nan])
CORNERS = [
    resize("align_corners", 0.6),
    resize("align_corners", 1.5),
    resize("align_corners", 0.6, antialias=1),
    resize("tf_crop_and_resize", 0.8, np.float32([0, 0.2, 1, 0.8])),
    resize("pytorch_half_pixel", 0.2),
    ("Resize", [noise(90), None, np.float32([1.3])], {"mode": "linear"}),
    ("MaxUnpool", [noise(1, 2, 2), [[[0, 4], [6, 9]]], [1, 2, 5]], {"kernel_shape": [2], "strides": [2]}),
    ("Gemm", [noise(3), noise(3, 4), noise(4)], {}),
    ("Gemm", [noise(2, 5, 3), noise(4, 3), noise(5, 1)], {"transB": 1, "alpha": 0.5, "beta": 2.0}),
    ("Gemm", [noise(2, 0, 3), noise(3, 4), noise(2, 1, 4)], {}),
    ("GroupedMatMul", [noise(5, 3), noise(4, 2, 3), small(4, 5, 2, dtype=np.int32), noise(4, 2)], {"transB": 1}),
    ("Mod", [EXTREMES[:, None], EXTREMES], {}),
    ("BitShift", [np.int8([[-128], [-3], [100]]), np.int8([-1, 0, 1, 7, 8])], {"direction": "RIGHT"}),
    ("BitShift", [np.int64([[-3], [1]]), np.int64([-1, 63, 64])], {"direction": "LEFT"}),
    ("LogCumSumExp", [np.float32([[-np.inf, -np.inf, 1, 1000], [2, np.inf, np.inf, np.nan]])], {"axis": 1}),
    ("ScatterElements", [np.int8([127, -128, 5]), [0, 0, 1], np.int8([127, 126, -127])], {"reduction": "mean"}),
    ("ScatterND", [noise(3, 2), np.int32([[2], [-1], [0]]), noise(3, 2)], {"reduction": "mean"}),
    ("GatherND", [noise(2, 3, 2), np.int32([[2], [-2]])], {"batch_dims": 1}),
    ("SpaceToDepth", [noise(1, 3, 4, 2)], {"blocksize": 2, "mode": "CRD"}),
    ("MeanVarianceNormalization", [noise(3, 4)], {"axes": [1], "epsilon": 0.5}),
    ("HammingWindow", [5], {}),
    ("Pack", [small(32, 9, 2)], {"bits": 5, "axis": 0, "output_type": onnx.TensorProto.UINT32}),
    ("Pack", [small(3, 2, 80)], {"radix": 3, "group_size": 39}),
    ("Unpack", [small(2**32, 2, 3, dtype=np.uint32), 9], {"bits": 7, "axis": 0}),
    ("Cast", [4 * noise(7)], {"to": onnx.TensorProto.FLOAT6E2M3}),
    ("Cast", [noise(5).astype(ml_dtypes.float6_e3m2fn)], {"to": onnx.TensorProto.FLOAT}),
    ("Einsum", [noise(2, 3)], {"equation": "aB"}),
    ("Pad", [noise(3), [-4, 3], np.float32(9)], {}),
    ("ReduceMax", [small(200, 3, 4, 2, 5), [0, 2]], {}),
    ("ReduceSum", [noise(3, 1, 2, 5), [0, 2]], {}),
]


@pytest.mark.parametrize("shapes", ["fixed", "named", "unknown"])
@pytest.mark.parametrize(("op", "inputs", "attributes"), CORNERS, ids=[corner[0] for corner in CORNERS])
def test_a_corner_gives_what_the_evaluator_does_also_once_saved(op, inputs, attributes, shapes, tmp_path):
    model, feed = one_node(op, inputs, shapes, **attributes)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feed)
    programs = [tenon.load(model, **options) for options in BACKENDS]
    if shapes == "fixed":
        programs[0].save(tmp_path / "saved.onnx")
        onnx.checker.check_model(tmp_path / "saved.onnx", full_check=True)
        programs.append(tenon.load(tmp_path / "saved.onnx"))
    for program in programs:
        got = program.run(feed)["y"]
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), 1e-4, 2e-5)


GGUF_BLOCKS = {
    **{"q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)},
    **{"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210)},
    **{"q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18), "q2_0": (64, 18)},
}


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_gguf_blocks_of_random_bytes_decode_exactly(name):
    size, length = GGUF_BLOCKS[name]
    model, feed = one_node("DequantizePacked", [small(256, 40 * length)], format=f"gguf:{name}", shape=[20, 2 * size])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_array_equal(tenon.load(model).run(feed)["y"], expected)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DequantizePacked", [small(9, 66)], {"format": "gguf:iq2_xxs", "shape": [256]}, "no codebook for gguf:iq2"),
        ("DequantizePacked", [small(9, 17)], {"format": "gguf:q4_0", "shape": [32]}, "got 17 and 18"),
        ("DequantizePacked", [small(9, 18)], {"format": "gguf:q4_0", "shape": [2, 16]}, "a multiple of 32"),
        ("Pack", [np.uint8([4])], {"bits": 2}, "must be below 4, got 4"),
        ("Pack", [np.uint8([1])], {"bits": 2, "radix": 3}, "either bits, or both"),
        ("Pack", [np.uint8([1])], {"radix": 3, "group_size": 40}, "must fit in int64"),
        ("Unpack", [np.uint8([1]), 9], {"bits": 1}, "9 elements take 2 words, got 1"),
        ("Unpack", [np.uint8([243]), 5], {"radix": 3, "group_size": 5}, "more than 5 digits"),
        ("GroupedMatMul", [noise(1, 2), noise(3, 2, 2), [[-1]]], {}, "index -1 is out of range for 3 groups"),
        ("SwiGLU", [noise(3), noise(1)], {}, "B"),
        ("Gemm", [noise(2, 2, 3), noise(3, 4)], {"opset": 28}, "A must have rank 2"),
        ("ScatterND", [[True], [[0]], [True]], {"reduction": "mean"}, "needs integers or floats"),
        ("Concat", [noise(0, 3), noise(2, 4)], {"axis": 0}, "sizes on axis 1 must match"),
    ],
)
def test_bad_operands_are_refused(op, inputs, attributes, message):
    model, feed = one_node(op, inputs, **attributes)
    with pytest.raises(tenon.Error, match=message):
        tenon.load(model).run(feed)


@pytest.mark.parametrize("scale", [0.1, 1 / 3, 0.7, 0.9, 1.1, 1.3, 1.5, 2.6])
def test_a_scaled_size_is_the_floor_of_the_float32_product(scale):
    model = parsed("(float[N] x) => (float[?] y) { y = Resize(x, , scales) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([scale]), "scales"))
    program = tenon.load(model)
    for size in range(10, 200, 5):
        assert program.run({"x": noise(size)})["y"].size == int(np.float32(size) * np.float32(scale))


@pytest.mark.parametrize("options", BACKENDS)
@pytest.mark.parametrize("order", ["rows, x", "x, rows", "rows, rows, x"])
def test_concat_takes_the_rows_of_a_loop_that_never_ran(order, options):
    text = f"""(int64 trips, float[N, M] x) => (float[?, ?] y) {{
        rows = Loop(trips, "") <body = each (int64 i, bool go) => (bool again, float[?] row) {{
            again = Identity(go)
            line = Gather(x, i)
            kept = Cast <to = 9> (line)
            row = Compress(line, kept)
        }}>
        y = Concat <axis = 0> ({order}) }}"""
    program = tenon.load(parsed(text), **options)
    x = np.float32([[1, 2], [3, 4]])
    for trips in (0, 1):
        parts = [x if name == "x" else x[:trips] for name in order.split(", ")]
        assert program.run({"trips": np.int64(trips), "x": x})["y"].tolist() == np.concatenate(parts).tolist()
    with pytest.raises(tenon.InvalidError, match="sizes on axis 1 must match"):
        program.run({"trips": np.int64(1), "x": 0 * x})


@pytest.mark.parametrize("trees", [2, 6, 10, 100])
def test_a_tie_in_a_two_class_forest_goes_to_the_first_class(trees):
    stumps = {
        "nodes_treeids": np.repeat(range(trees), 3),
        "nodes_featureids": np.repeat(range(trees), 3),
        "nodes_nodeids": [0, 1, 2] * trees,
        "nodes_modes": ["BRANCH_GT", "LEAF", "LEAF"] * trees,
        "nodes_values": [0.0] * 3 * trees,
        "nodes_truenodeids": [2, 0, 0] * trees,
        "nodes_falsenodeids": [1, 0, 0] * trees,
        "class_treeids": list(range(trees)),
        "class_nodeids": [2] * trees,
        "class_ids": [0] * trees,
        "class_weights": [1 / trees] * trees,
    }
    node = helper.make_node(
        "TreeEnsembleClassifier", ["x"], ["y", "z"], domain="ai.onnx.ml", classlabels_int64s=[7, 8], **stumps
    )
    x = np.float32(np.arange(trees) < [[trees // 2], [trees // 2 + 1]])
    labels, chances = tenon.backend.run_node(node, [x])
    assert (labels.tolist(), chances[0].tolist()) == ([7, 8], [0.5, 0.5])


@pytest.mark.parametrize("options", BACKENDS)
def test_zeros_are_quantized_with_the_scale_one(options):
    node = helper.make_node("DynamicQuantizeLinear", ["x"], ["y", "scale", "zero_point"])
    outputs = tenon.backend.run_node(node, [np.zeros(2, np.float32)], **options)
    assert [output.tolist() for output in outputs] == [[0, 0], 1, 0]


@pytest.mark.parametrize("inverse", [0, 1])
@pytest.mark.parametrize("length", [127, 131, 2 * 257, 2003])
def test_a_length_with_a_large_prime_factor_has_numpys_transform(length, inverse):
    x = RANDOM.standard_normal((1, length, 2))
    (y,) = tenon.backend.run_node(helper.make_node("DFT", ["x"], ["y"], inverse=inverse), [x])
    np.testing.assert_allclose(y @ [1, 1j], (np.fft.ifft if inverse else np.fft.fft)(x @ [1, 1j]), atol=1e-10)


def test_a_call_with_no_version_keeps_opset_27():
    size = np.int64(2)
    assert tenon.ops.HammingWindow(size).numpy()[0] == pytest.approx(4 / 46)
    assert tenon.ops.HammingWindow(size, version=29).numpy()[0] == pytest.approx(0.08)
    assert tenon.ops.Expm1(np.float32(1e-8)).numpy() == pytest.approx(1e-8)
