"""MoE and QMoE, against a loop over tokens and their experts."""

import ml_dtypes
import numpy as np
import pytest
from contrib_nodes import SEEDED, check_node, node_model, normal, run_node, sigmoid

import tenon

EXPERTS, HIDDEN, INNER = 5, 64, 96
GPT_OSS = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 0.7,
}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2, "normalize_routing_weights": 1}


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def routing(logits, settings, given):
    chosen = np.argsort(-logits)[: settings.get("k", 1)]
    if settings.get("use_sparse_mixer"):
        weights = []
        for rank, expert in enumerate(chosen):
            is_far = (logits[expert] - logits) / np.maximum(np.abs(logits), logits[expert]) > 0.02
            is_far[chosen[:rank]] = True
            weights.append(softmax(np.where(is_far, -np.inf, logits))[expert])
        return chosen, np.array(weights)
    weights = (softmax(logits) if given is None else given)[chosen]
    return chosen, weights / weights.sum() if settings.get("normalize_routing_weights") else weights


def activate(gate, linear, settings):
    name = settings.get("activation_type", "relu")
    if name.endswith("glu") and linear is None:
        gate, linear = np.split(gate, 2) if settings.get("swiglu_fusion") == 2 else (gate[::2], gate[1::2])
    if name == "swiglu":
        limit, late = settings.get("swiglu_limit", np.inf), settings.get("swiglu_limit_after_activation")
        gate = gate if late else np.minimum(gate, limit)
        swish = gate * sigmoid(settings.get("activation_alpha", 1) * gate)
        return (np.minimum(swish, limit) if late else swish) * (
            np.clip(linear, -limit, limit) + settings.get("activation_beta", 0)
        )
    gelu = gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3)))
    relu = np.maximum(gate, 0)
    result = {
        "relu": relu,
        "relu2": relu**2,
        "gelu": gelu,
        "geglu": gelu,
        "silu": gate * sigmoid(gate),
        "identity": gate,
    }[name]
    return result if linear is None else result * linear


def mixture(x, logits, weights, biases, settings, router_weights=None):
    def layer(index, expert, row):
        if weights[index] is None:
            return None
        return weights[index][expert].astype(np.float64) @ row + (0 if biases[index] is None else biases[index][expert])

    rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
    results = np.zeros_like(rows)
    for token, row in enumerate(rows):
        given = None if router_weights is None else router_weights[token]
        for expert, share in zip(*routing(logits[token].astype(np.float64), settings, given), strict=True):
            results[token] += share * layer(1, expert, activate(layer(0, expert, row), layer(2, expert, row), settings))
    return results.reshape(x.shape)


def operands(settings, tokens=(2, 7), has_fc3=False, dtype=np.float32):
    rng = SEEDED(0)
    is_fused = settings.get("activation_type", "").endswith("glu") and not has_fc3
    shapes = [(INNER * (1 + is_fused), HIDDEN), (HIDDEN, INNER), (INNER, HIDDEN) if has_fc3 else None]
    weights = [shape and normal(rng, EXPERTS, *shape, scale=0.1).astype(dtype) for shape in shapes]
    biases = [shape and normal(rng, EXPERTS, shape[0], scale=0.1).astype(dtype) for shape in shapes]
    return (
        normal(rng, *tokens, HIDDEN).astype(dtype),
        normal(rng, np.prod(tokens), EXPERTS).astype(dtype),
        weights,
        biases,
    )


def interleave(*lists):
    return [item for items in zip(*lists, strict=True) for item in items]


@pytest.mark.parametrize(
    ("settings", "has_fc3"),
    [
        ({}, False),
        ({"activation_type": "gelu", "k": 3}, False),
        ({"activation_type": "silu", "k": 5, "normalize_routing_weights": 1}, False),
        ({"activation_type": "identity", "k": 2}, False),
        ({"activation_type": "relu2"}, False),
        ({"activation_type": "silu", "k": 2}, True),
        ({"activation_type": "swiglu", "k": 2}, True),
        ({"activation_type": "swiglu", "swiglu_fusion": 2}, False),
        ({"activation_type": "geglu", "swiglu_fusion": 1}, False),
        (SWIGLU, False),
        (GPT_OSS, False),
        (GPT_OSS | {"swiglu_limit_after_activation": 1}, False),
    ],
)
def test_activations_and_routing(settings, has_fc3):
    x, logits, weights, biases = operands(settings, has_fc3=has_fc3)
    expected = mixture(x, logits, weights, biases, settings)
    check_node("MoE", [x, logits, *interleave(weights, biases)], [expected], fed=(0, 1), **settings)


@pytest.mark.parametrize(
    ("tokens", "dtype", "tolerance"), [((1,), np.float32, 2e-5), ((0,), np.float32, 0), ((3,), np.float16, 3e-3)]
)
def test_few_tokens_and_float16(tokens, dtype, tolerance):
    x, logits, weights, _ = operands(SWIGLU, tokens, dtype=dtype)
    expected = mixture(x, logits, weights, [None] * 3, SWIGLU)
    check_node("MoE", [x, logits, weights[0], None, weights[1]], [expected], fed=(0, 1), tolerance=tolerance, **SWIGLU)


def test_the_sparse_mixer_weighs_an_expert_against_its_close_rivals():
    settings = {"k": 2, "use_sparse_mixer": 1}
    x, logits, weights, biases = operands(settings)
    logits = 2 + logits / 20
    expected = mixture(x, logits, weights, biases, settings)
    check_node("MoE", [x, logits, *interleave(weights, biases)], [expected], fed=(0, 1), **settings)


def test_older_files_declare_transposed_shapes():
    x, logits, weights, biases = operands(SWIGLU)
    declared = [matrix.reshape(EXPERTS, matrix.shape[2], -1) for matrix in weights[:2]]
    [result] = run_node("MoE", [x, logits, *interleave(declared, biases[:2])], fed=(0, 1), **SWIGLU)
    np.testing.assert_allclose(result, mixture(x, logits, weights, biases, SWIGLU), atol=1e-5)


def pack(integers, bits):
    planes = (integers[..., None] >> np.arange(bits)) & 1
    return np.packbits(planes.reshape(*integers.shape[:-1], -1).astype(np.uint8), axis=-1, bitorder="little")


def quantized(rng, shape, bits, block, has_zero_points):
    """Random integers, scales and zero points as a file holds them, and the weights that they stand for."""
    integers = rng.integers(0, 2**bits, shape)
    grid = (*shape[:2], shape[2] // block) if block else shape[:2]
    scales = normal(rng, *grid, scale=0.3 / 2**bits)
    zeros = rng.integers(0, 2**bits, grid) if has_zero_points else np.full(grid, 2 ** (bits - 1))
    spread = [np.repeat(each.reshape(*shape[:2], -1), block or shape[2], axis=2) for each in (zeros, scales)]
    return (
        pack(integers, bits),
        scales,
        pack(zeros, bits) if has_zero_points else None,
        (integers - spread[0]) * spread[1],
    )


def quantized_case(bits=(4, 4), block=32, has_zero_points=False, has_router_weights=False, tokens=(2, 7)):
    x, logits, floats, biases = operands(SWIGLU, tokens)
    rng = SEEDED(1)
    layers = [
        quantized(rng, matrix.shape, width, block, has_zero_points) for matrix, width in zip(floats, bits, strict=False)
    ]
    packed, scales, zeros, weights = zip(*layers, strict=True)
    shares = sigmoid(normal(rng, *logits.shape)) if has_router_weights else None
    inputs = [x, logits, *interleave(packed, scales, biases[:2]), None, None, None, *zeros, None, shares]
    settings = (
        SWIGLU
        | {"expert_weight_bits": bits[0], "fc2_expert_weight_bits": bits[1]}
        | ({"block_size": block} if block else {})
    )
    return inputs, settings, mixture(x, logits, [*weights, None], biases, SWIGLU, shares)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("bits", "block"), [((4, 4), 32), ((4, 4), 0), ((8, 8), 16), ((8, 8), 0), ((2, 4), 32), ((3, 2), 32)]
)
def test_integer_weights(bits, block, has_zero_points):
    inputs, settings, expected = quantized_case(bits, block, has_zero_points)
    check_node("QMoE", inputs, [expected], fed=(0, 1), **settings)


def test_router_weights_mix_what_the_logits_choose():
    inputs, settings, expected = quantized_case(has_router_weights=True)
    check_node("QMoE", inputs, [expected], fed=(0, 1, 14), **settings)


@pytest.mark.parametrize("tokens", [(1,), (40,)])
def test_accuracy_level_4_permits_int8(tokens):
    inputs, settings, expected = quantized_case(has_zero_points=True, tokens=tokens)
    check_node("QMoE", inputs, [expected], fed=(0, 1), tolerance=2e-2, accuracy_level=4, **settings)


@pytest.mark.parametrize(
    ("kind", "block", "scale_type"), [("fp4", 32, ml_dtypes.float8_e8m0fnu), ("nvfp4", 16, ml_dtypes.float8_e4m3fn)]
)
def test_float4_weights(kind, block, scale_type):
    x, logits, floats, biases = operands(SWIGLU)
    rng = SEEDED(2)
    codes = [rng.integers(0, 16, matrix.shape, np.uint8) for matrix in floats[:2]]
    scales = [rng.uniform(0.02, 0.1, (*each.shape[:2], each.shape[2] // block)).astype(scale_type) for each in codes]
    factors = [rng.uniform(0.5, 1, EXPERTS).astype(np.float32) for _ in codes]
    weights = [
        code.view(ml_dtypes.float4_e2m1fn).astype(np.float64)
        * np.repeat(scale.astype(np.float64), block, 2)
        * factor[:, None, None]
        for code, scale, factor in zip(codes, scales, factors, strict=True)
    ]
    packed = [pack(each.transpose(0, 2, 1), 4) for each in codes]
    inputs = [x, logits, *interleave(packed, scales, biases[:2]), *[None] * 7, *factors]
    expected = mixture(x, logits, [*weights, None], biases, SWIGLU)
    check_node("QMoE", inputs, [expected], fed=(0, 1), quant_type=kind, block_size=block, **SWIGLU)


def test_the_experts_run_on_the_cpu_backend_from_packed_weights():
    inputs, settings, _ = quantized_case()
    model, feeds = node_model("QMoE", inputs, 1, settings, (0, 1), 0)
    steps = tenon.load(model).plan(feeds)["steps"]
    assert [step["reason"] for step in steps if step["op"] == "GroupedMatMulNBits"] == [None, None]
    assert "reference" not in {step["backend"] for step in steps}


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({1: np.s_[:, :4]}, {}, "the experts of fc1 and of router_probs must match"),
        ({1: np.s_[:3]}, {}, "the rows of router_probs and the input's tokens must match"),
        ({2: np.s_[:, 1:]}, {}, "an expert's weights in fc1 and twice those in fc2 must match"),
        ({3: np.s_[:, :, :1]}, {}, "axis 2 of the scales"),
        ({4: np.s_[:, :1]}, {}, "axis 1 of the bias"),
        ({}, {"k": 6}, "the number of experts must be at least 6"),
        ({}, {"activation_type": "tanh"}, "activation_type must be"),
        ({}, {"quant_type": "fp8"}, "quant_type must be int, fp4 or nvfp4"),
        ({}, {"weights_prepacked": 1}, "weights_prepacked is not supported"),
        ({}, {"expert_weight_bits": 5}, "cannot be int of 5 bits"),
    ],
)
def test_faults_are_named(change, settings, message):
    inputs, usual, _ = quantized_case()
    inputs = [value[change[position]] if position in change else value for position, value in enumerate(inputs)]
    with pytest.raises(tenon.Error, match=message):
        run_node("QMoE", inputs, fed=(0, 1), **(usual | settings))
