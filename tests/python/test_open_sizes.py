"""Operands whose sizes kernels cannot see at load, or see only through a decomposition."""

import numpy as np
import pytest

import tenon

CONTRIB = '"": 21, "com.microsoft": 1'


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_a_convolution_pads_the_end_of_an_open_axis_that_it_does_not_span(model):
    text = "(float[2, 64, h, 256] x) => (float[?, ?, ?, ?] y) { y = Conv<pads = [0, 1, 1, 1]>(x, w) }"
    path, feeds = model(text, w=normal(64, 64, 1, 3)), {"x": normal(2, 64, 2, 256)}
    y = tenon.load(path).run(feeds)["y"]
    assert not y[:, :, 2].any()
    np.testing.assert_allclose(y, tenon.load(path, backends=["reference"]).run(feeds)["y"], atol=1e-3)


def test_a_quantized_lstm_refuses_a_weight_that_only_broadcasts_to_its_shape(model):
    text = """(float[3, 1, 4] x) => (float[?, ?, ?, ?] y) {
        y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 8>(x, w, r, "", "", "", "", "", s, z, s, z) }"""
    weights = {"w": np.ones((1, 4, 32), np.int8), "r": np.ones((1, 8, 1), np.int8)}
    path = model(text, imports=CONTRIB, **weights, s=normal(1, 32), z=np.zeros((1, 32), np.int8))
    with pytest.raises(tenon.InvalidError, match="DynamicQuantizeLSTM"):
        tenon.load(path).run({"x": normal(3, 1, 4)})


def test_a_layer_that_shares_a_cache_may_learn_late_that_it_has_no_keys(model):
    def run(length):
        text = f"""(float[1, 3, 32] q, float[1, {length}, 16] k, float[1, 1, 4, 16] past) => (float[?, ?, ?] y)
            <int32[1] last = {{3}}, int32 total = {{4}}> {{
            y, a, b = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
                q, k, k, past, past, last, total, table, table) }}"""
        program = tenon.load(model(text, imports=CONTRIB, table=normal(60, 8)))
        return program.run({"q": normal(1, 3, 32), "k": normal(1, 0, 16), "past": normal(1, 1, 4, 16)})["y"]

    np.testing.assert_allclose(run("n"), run(0), atol=1e-5)
