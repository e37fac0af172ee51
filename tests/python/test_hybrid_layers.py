"""The contrib operators of hybrid language models, against their formulas taken one token at a time."""

from itertools import pairwise

import numpy as np
import pytest
from contrib_nodes import SEEDED, check_node, normal, run_node, sigmoid

import tenon


def windowed(states, window, shape):
    """The last of the states after each token, with zeros where there were too few tokens."""
    return np.stack(([np.zeros(shape)] * window + states)[-window:])


def convolve(x, weight, bias, past, dilation=1):
    """The output with SiLU, the last state, and the state after each token."""
    history, reach = np.concatenate([past, x], axis=2).astype(np.float64), past.shape[2]
    sums = bias[:, None] + sum(
        weight[:, :, tap] * history[:, :, tap * dilation :][:, :, : x.shape[2]] for tap in range(weight.shape[2])
    )
    states = [history[:, :, step + 1 : step + 1 + reach] for step in range(x.shape[2])]
    return sums * sigmoid(sums), history[:, :, x.shape[2] :], states


@pytest.mark.parametrize("length", [1, 2, 11])
@pytest.mark.parametrize(
    ("dilation", "window", "is_channels_last", "has_past"),
    [(1, 0, 0, 1), (2, 0, 0, 0), (1, 0, 1, 1), (1, 3, 0, 1), (2, 3, 1, 0)],
)
def test_causal_conv(length, dilation, window, is_channels_last, has_past):
    rng = SEEDED(0)
    x, weight, bias = normal(rng, 2, 6, length), normal(rng, 6, 1, 4), normal(rng, 6)
    past = normal(rng, max(window, 1), 2, 6, 3 * dilation) * has_past
    output, state, states = convolve(x, weight, bias, past[-1], dilation)
    past, state = (past, windowed(states, window, state.shape)) if window else (past[0], state)
    if is_channels_last:
        x, past, output, state = (
            each.swapaxes(-1, -2).reshape(*each.shape[:-2], -1, 2, 3) for each in (x, past, output, state)
        )
    settings = {
        "activation": "silu",
        "dilation": dilation,
        "state_window": window,
        "channels_last": is_channels_last,
        "ndim": 1,
    }
    check_node(
        "CausalConvWithState", [x, weight, bias, past if has_past else None], [output, state], fed=(0, 3), **settings
    )


def test_packed_sequences_are_convolved_apart():
    rng = SEEDED(0)
    offsets = np.int32([0, 5, 6, 8])
    x, weight, bias, past = normal(rng, 8, 6), normal(rng, 6, 1, 4), normal(rng, 6), normal(rng, 3, 6, 3)
    parts = [
        convolve(x[begin:end].T[None], weight, bias, past[[index]])
        for index, (begin, end) in enumerate(pairwise(offsets))
    ]
    expected = [np.concatenate([part[0][0].T for part in parts]), np.concatenate([part[1] for part in parts])]
    check_node(
        "VarlenCausalConvWithState", [x, weight, offsets, bias, past], expected, fed=(0, 2, 4), activation="silu"
    )


@pytest.mark.parametrize("offsets", [[0, 5, 4, 8], [1, 5, 6, 8], [0, 5, 6, 7], [0, 5, 6, 9]])
def test_offsets_must_cover_the_tokens(offsets):
    inputs = [
        np.ones((8, 6), np.float32),
        np.ones((6, 1, 4), np.float32),
        np.int32(offsets),
        None,
        np.ones((3, 6, 3), np.float32),
    ]
    with pytest.raises(tenon.Error, match="must rise from 0 to the number of tokens, which is 8"):
        run_node("VarlenCausalConvWithState", inputs, 2, fed=(0, 2))


def recur(query, key, value, state, decay, beta, scale):
    """Operands are [batch, length, heads, size]. Gives the output, the last state and the state after each token."""
    heads = max(query.shape[2], value.shape[2])
    query, key = query.repeat(heads // query.shape[2], 2), key.repeat(value.shape[2] // key.shape[2], 2)
    state, states = state.astype(np.float64), []
    output = np.zeros((*query.shape[:3], value.shape[3]))
    for step in range(query.shape[1]):
        state = state if decay is None else state * np.exp(decay[:, step, :, :, None])
        update = value[:, step]
        if beta is not None:
            update = beta[:, step, :, None] * (update - np.einsum("bhk,bhkv->bhv", key[:, step], state))
        state = state + key[:, step, :, :, None] * update[:, :, None]
        output[:, step] = scale * np.einsum("bhk,bhkv->bhv", query[:, step], state.repeat(heads // value.shape[2], 1))
        states.append(state)
    return output, state, states


def flat(heads):
    return None if heads is None else heads.reshape(*heads.shape[:2], -1)


@pytest.mark.parametrize(
    ("heads", "rule", "decay_size", "length", "window"),
    [
        ((2, 2, 2), "gated_delta", 1, 1, 0),
        ((2, 2, 4), "gated_delta", 1, 7, 0),
        ((4, 2, 2), "gated_delta", 8, 7, 0),
        ((4, 1, 2), "delta", 0, 3, 0),
        ((1, 2, 4), "gated", 8, 3, 0),
        ((2, 4, 4), "linear", 0, 3, 0),
        ((2, 2, 4), "gated_delta", 1, 7, 3),
        ((2, 2, 2), "gated_delta", 1, 2, 3),
    ],
)
def test_linear_attention(heads, rule, decay_size, length, window):
    rng = SEEDED(0)
    query, key, value = (
        normal(rng, 2, length, count, size, scale=0.3) for count, size in zip(heads, (8, 8, 45), strict=True)
    )
    decay = -np.abs(normal(rng, 2, length, heads[2], decay_size)) if decay_size else None
    beta = sigmoid(normal(rng, 2, length, heads[2])) if rule.endswith("delta") else None
    past = normal(rng, max(window, 1), 2, heads[2], 8, 45)
    output, state, states = recur(query, key, value, past[-1], decay, beta, 8**-0.5)
    past, state = (past, windowed(states, window, state.shape)) if window else (past[0], state)
    settings = {"q_num_heads": heads[0], "kv_num_heads": heads[2], "update_rule": rule, "state_window": window}
    inputs = [flat(query), flat(key), flat(value), past, flat(decay), beta]
    check_node("LinearAttention", inputs, [flat(output), state], fed=range(6), **settings)


@pytest.mark.parametrize("form", ["batch", "tokens", "ragged", "packed"])
@pytest.mark.parametrize(("gate", "decay_size"), [("none", 1), ("softplus", 1), ("kda", 8)])
def test_gated_delta_net(form, gate, decay_size):
    rng = SEEDED(0)
    query, key, value = normal(rng, 6, 2, 8), normal(rng, 6, 2, 8), normal(rng, 6, 4, 5)
    query[0] *= 1e-5
    raw, beta, state = -np.abs(normal(rng, 6, 4, decay_size)), normal(rng, 6, 4), normal(rng, 2, 4, 5, 8)
    a_log, dt_bias = normal(rng, 4), normal(rng, 4, decay_size)
    rate, biased = np.exp(a_log)[:, None], raw + dt_bias
    decay = {"none": raw, "softplus": -rate * np.log1p(np.exp(biased)), "kda": -3 * sigmoid(rate * biased)}[gate]
    epsilon = 1e-6 if gate == "kda" else 1e-12
    unit = [each / np.sqrt((each.astype(np.float64) ** 2).sum(-1, keepdims=True) + epsilon) for each in (query, key)]
    offsets = np.int32([0, 5, 6] if form == "ragged" else [0, 3, 6])
    parts = [
        recur(
            *(each[None, begin:end] for each in (*unit, value)),
            state[[index]].swapaxes(2, 3),
            decay[None, begin:end],
            sigmoid(beta[None, begin:end]),
            0.5,
        )
        for index, (begin, end) in enumerate(pairwise(offsets))
    ]
    output, final = (
        np.concatenate([part[0][0] for part in parts]),
        np.concatenate([part[1] for part in parts]).swapaxes(2, 3),
    )

    raw = raw if decay_size > 1 else raw[..., 0]
    if form == "batch":
        query, key, value, raw, beta, output = (
            each.reshape(2, 3, *each.shape[1:]) for each in (query, key, value, raw, beta, output)
        )
    if form == "packed":
        query, key, value = np.concatenate([each.reshape(6, -1) for each in (query, key, value)], axis=1), None, None
    constants = [a_log, dt_bias.ravel()] if gate != "none" else []
    inputs = [query, key, value, offsets if form == "ragged" else None, raw, beta, state, *constants]
    settings = {
        "gate_activation": gate,
        "gate_lower_bound": -3.0,
        "beta_activation": "sigmoid",
        "qk_l2_norm": 1,
        "scale": 0.5,
    }
    check_node("GatedDeltaNet", inputs, [output, final], fed=range(7), most_named_axes=1, **settings)


def test_gates():
    rng = SEEDED(0)
    a, b, bias, scale = normal(rng, 2, 3, 12, scale=9), normal(rng, 2, 3, 12), normal(rng, 12), normal(rng, 12)
    check_node("LinearAttentionGate", [a, bias, scale, b], [scale * np.logaddexp(0, a + bias), sigmoid(b)], fed=(0, 3))
    check_node("GatedAdd", [a, b, b[..., :1]], [a + b * b[..., :1]], fed=(0, 1, 2))
    groups = a.reshape(2, 3, 3, 4)
    normalized = (groups / np.sqrt((groups**2).mean(-1, keepdims=True) + 0.5) * scale[:4]).reshape(a.shape)
    check_node("GatedRMSNorm", [a, scale[:4], b], [normalized * b * sigmoid(b)], fed=(0, 2), epsilon=0.5)
    check_node(
        "GatedRMSNorm", [a, scale[:4], b], [normalized * sigmoid(b)], fed=(0, 2), epsilon=0.5, activation="sigmoid"
    )
    with pytest.raises(tenon.Error, match="axis 2 of gate and of the first input must match, got 1 and 12"):
        run_node("GatedRMSNorm", [a, scale[:4], b[..., :1]])


def test_gated_add_can_project_its_gate():
    rng = SEEDED(0)
    x, y, gate, weight = normal(rng, 3, 4), normal(rng, 3, 4), normal(rng, 3, 5), normal(rng, 5, 1)
    check_node("GatedAdd", [x, y, gate, weight], [x + y * sigmoid(gate @ weight)], fed=(0, 1, 2))


@pytest.mark.parametrize(("layout", "streams"), [(0, [0, 0, 0, 1, 1, 2]), (1, [0, 1, 2, 0, 1, 0])])
@pytest.mark.parametrize(
    ("head_size", "is_interleaved", "rank", "scale"), [(12, 0, 3, 1.0), (16, 1, 3, 1.0), (12, 0, 4, 0.5)]
)
def test_multimodal_rotary_embedding(layout, streams, head_size, is_interleaved, rank, scale):
    rng = SEEDED(0)
    x, positions = normal(rng, 2, 5, 3, head_size), rng.integers(0, 9, (3, 2, 5))
    cosines, sines = normal(rng, 9, 6), normal(rng, 9, 6)
    cos, sin = (
        scale * cache[positions[streams].transpose(1, 2, 0), range(6)][:, :, None] for cache in (cosines, sines)
    )
    first, second = (np.s_[..., 0:12:2], np.s_[..., 1:12:2]) if is_interleaved else (np.s_[..., :6], np.s_[..., 6:12])
    y = x.copy()
    y[first], y[second] = x[first] * cos - x[second] * sin, x[first] * sin + x[second] * cos
    x, y = (flat(each) if rank == 3 else each.swapaxes(1, 2) for each in (x, y))
    settings = {"mrope_section": [3, 2, 1], "mrope_layout": layout, "interleaved": is_interleaved, "scale": scale}
    sizes = {"num_heads": 3 if rank == 3 else 0, "rotary_embedding_dim": 12 if head_size > 12 else 0}
    check_node("MRotaryEmbedding", [x, positions, cosines, sines], [y], fed=(0, 1), **settings, **sizes)


@pytest.mark.parametrize("position", [-1, 9])
def test_a_position_must_lie_in_the_cache(position):
    cache = np.ones((9, 3), np.float32)
    with pytest.raises(tenon.Error, match="out of range"):
        run_node(
            "MRotaryEmbedding",
            [np.ones((1, 1, 6), np.float32), np.full((3, 1, 1), position), cache, cache],
            fed=(0, 1),
            mrope_section=[1, 1, 1],
            num_heads=1,
        )
