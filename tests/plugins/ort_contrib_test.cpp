// The ort-contrib plugin, on inputs small enough to work out on paper.
#include <cmath>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config with_contrib() {
  Config config = config_for();
  config.plugins = {"ort-contrib"};
  return config;
}

TEST_CASE("ort-contrib: activations and normalisations") {
  const char* one = "float[1] {1}";
  const char* row = "float[1, 1, 2] {0, 2}";
  const char* scale = "float[2] {2, 3}";
  check_runs(
      {
          {"y = com.microsoft.Gelu(x)", {one}, {"float[1] {0.8413447}"}},
          {"y = com.microsoft.BiasGelu(x, b)", {one, "float[1] {-2}"}, {"float[1] {-0.1586553}"}},
          {"y = com.microsoft.FastGelu(x)", {one}, {"float[1] {0.841192}"}},
          {"y = com.microsoft.QuickGelu<alpha = 1.0986123>(x)", {one}, {"float[1] {0.75}"}},
          {"y, d = SimplifiedLayerNormalization<epsilon = 0.0>(x, s)",
           {"float[2] {1, 7}", scale},
           {"float[2] {0.4, 4.2}", "float[1] {0.2}"},
           14},
          {"y, m, d, sum = com.microsoft.SkipLayerNormalization(x, x, s, beta, bias)",
           {row, scale, "float[2] {10, 20}", "float[2] {1}"},
           {"float[1, 1, 2] {8, 23}", "float[1, 1, 1] {3}", "float[1, 1, 1] {0.5}", "float[1, 1, 2] {1, 5}"}},
          {R"(y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization(x, x, s, bias))",
           {row, scale, "float[2] {1, 3}"},
           {"float[1, 1, 2] {0.4, 4.2}", "float[1, 1, 2] {1, 7}"}},
          {R"(y, count, sum = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", s, s, mask))",
           {"int32[1, 2] {1, 0}", "float[2, 2] {0, 1, 5, 0}", "float[3, 2] {10, 10, 20, 20, 0, 0}", scale,
            "int32[1, 2] {1, 0}"},
           {"float[1, 2, 2] {4, 0, 0, 6}", "int32[1] {1}", "float[1, 2, 2] {15, 10, 20, 21}"}},
      },
      with_contrib());
}

TEST_CASE("ort-contrib: fused products") {
  const char* square = "float[2, 2] {1, 2, 3, 4}";
  const char* weights = "int8[2, 2] {1, 2, 3, 4}";
  check_runs(
      {
          {"y = com.microsoft.FusedMatMul<transB = 1, alpha = 2.0>(a, a)", {square}, {"float[2, 2] {10, 22, 22, 50}"}},
          {"y = com.microsoft.FusedMatMul<transBatchA = 1>(a, b)",
           {"float[2, 2, 1] {1, 2, 3, 4}", "float[2, 1, 1] {1, 10}"},
           {"float[2, 2, 1] {1, 3, 20, 40}"}},
          {R"(y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.5>(a, a, c))",
           {square, "float {-15}"},
           {"float[2, 2] {-4, -2.5, 0, 7}"}},
          {"y = com.microsoft.FusedGemm(a, a)", {square}, {"float[2, 2] {7, 10, 15, 22}"}},
          {R"(y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0.0, 6.0]>(x, w, "", x))",
           {"float[1, 1, 3] {-1, 1, 3}", "float[1, 1, 1] {2}"},
           {"float[1, 1, 3] {0, 3, 6}"}},
          {"y = com.microsoft.MatMulIntegerToFloat(a, b, s, t, z)",
           {"uint8[1, 2] {11, 12}", weights, "float {0.5}", "float[2] {1, 10}", "uint8 {10}"},
           {"float[1, 2] {3.5, 50}"}},
          {R"(y = com.microsoft.DynamicQuantizeMatMul(a, b, t, "", bias))",
           {"float[1, 2] {10.2, 255}", weights, "float {2}", "float[2] {1, 2}"},
           {"float[1, 2] {1551, 2082}"}},
      },
      with_contrib());
}

TEST_CASE("ort-contrib: quantised operators") {
  const char* pair = "uint8[2] {8, 14}";
  const char* half = "float {0.5}";
  const char* ten = "uint8 {10}";
  const char* image = "int8[1, 2, 2] {2, 4, 6, 12}";
  const char* gemm_weight = "int8[2, 2] {1, 2, 3, 4}";
  check_runs(
      {
          {"q = com.microsoft.QuantizeLinear(x, s, z) y = com.microsoft.DequantizeLinear(q, s, z)",
           {"float[2] {-9, 300.1}", half, "uint16 {10}"},
           {"float[2] {-5, 300}"},
           13},
          {"y = com.microsoft.QLinearAdd(a, s, z, a, s, z, s, z)", {pair, half, ten}, {"uint8[2] {6, 18}"}},
          {R"(y = com.microsoft.QLinearMul(a, s, "", a, s, "", s))", {"int8[2] {-4, 20}", half}, {"int8[2] {8, 127}"}},
          {"y = com.microsoft.QLinearLeakyRelu<alpha = 0.5>(a, s, z, s, z)", {pair, half, ten}, {"uint8[2] {9, 14}"}},
          {"y = com.microsoft.QLinearSigmoid(a, s, z, t)", {pair, half, ten, "float {0.01}"}, {"uint8[2] {27, 88}"}},
          {R"(y = com.microsoft.QLinearSoftmax<axis = 1, opset = 13>(a, s, "", t))",
           {"int8[1, 2, 2] {3}", half, "float {0.01}"},
           {"int8[1, 2, 2] {50}"}},
          {R"(y = com.microsoft.QLinearSoftmax<axis = 1, opset = 11>(a, s, "", t))",
           {"int8[1, 2, 2] {3}", half, "float {0.01}"},
           {"int8[1, 2, 2] {25}"}},
          {R"(y = com.microsoft.QLinearGlobalAveragePool(a, s, "", s))", {image, half}, {"int8[1, 2, 1] {3, 9}"}},
          {R"(y = com.microsoft.QLinearAveragePool<kernel_shape = [2], channels_last = 1>(a, s, "", s))",
           {image, half},
           {"int8[1, 1, 2] {4, 8}"}},
          {"y = com.microsoft.QLinearConcat<axis = 0>(s, z, a, s, z, a, t, z)",
           {half, ten, pair, "float {1}"},
           {"uint8[4] {8, 14, 6, 18}"}},
          {"y = com.microsoft.QLinearWhere(c, a, s, z, a, t, z, s, z)",
           {"bool[2] {1, 0}", pair, half, ten, "float {1}"},
           {"uint8[2] {8, 18}"}},
          {"y = com.microsoft.QGemm<transB = 1, alpha = 2.0>(a, s, z, b, t, u, c)",
           {"uint8[1, 2] {11, 12}", half, ten, gemm_weight, "float[2] {1, 10}", "int8[2] {0, 1}", "int32[2] {1, 2}"},
           {"float[1, 2] {6, 100}"}},
          {R"(y = com.microsoft.QGemm(a, s, z, b, s, u, "", t, z))",
           {"uint8[1, 2] {11, 12}", half, ten, gemm_weight, "int8 {0}", "float {0.25}"},
           {"uint8[1, 2] {17, 20}"}},
          // The rows are {5, 0} + {10, 10} and {0, 1} + {20, 20}, gamma is {2, 3}, and beta {1, -1}.
          {R"(y, count = com.microsoft.QEmbedLayerNormalization(ids, "", words, places, "", gamma, beta, mask,
                                                                s, t, "", s, s, z, z, "", z, z))",
           {"int32[1, 2] {1, 0}", "uint8[2, 2] {10, 12, 20, 10}", "uint8[3, 2] {11, 11, 12, 12, 0, 0}",
            "uint8[2] {14, 16}", "uint8[2] {12, 8}", "int32[1, 2] {1, 0}", half, "float {10}", ten},
           {"float[1, 2, 2] {3, -4, -1, 2}", "int32[1] {1}"}},
          // The input, output and forget gates get 0, and the cell's candidate 1.
          {R"(y, h, c = com.microsoft.DynamicQuantizeLSTM<hidden_size = 1>(x, w, w, "", "", "", "", "", s, z, s, z))",
           {"float[1, 1, 1] {1}", "int8[1, 1, 4] {3, 3, 3, 5}", "float[1] {0.5}", "int8[1] {3}"},
           {"float[1, 1, 1, 1] {0.1816997}", "float[1, 1, 1] {0.1816997}", "float[1, 1, 1] {0.3807971}"}},
      },
      with_contrib());
  check_refusals(
      {{"y = com.microsoft.QLinearConcat<axis = 0>(s, z, a, s)", {half, ten, pair}, "a scale and a zero point, got 2"}},
      with_contrib());
}

TEST_CASE("ort-contrib: attention") {
  const char* zeros = "float[1, 2, 1] {0}";
  const char* tokens = "float[1, 2, 1] {2, 4}";
  const char* projection = "float[1, 3] {0, 1, 10}";
  const char* past = "float[1, 1, 1, 1] {12}";
  const char* present = "float[1, 1, 3, 1] {12, 2, 4}";
  const std::string grouped = "y, pk, pv = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1";
  check_runs(
      {
          {R"(y = com.microsoft.Attention<num_heads = 1>(x, w, "", mask))",
           {tokens, projection, "int32[1] {1}"},
           {"float[1, 2, 1] {20}"}},
          {R"(y = com.microsoft.Attention<num_heads = 1>(x, w, "", mask))",
           {tokens, projection, "int32[1, 2] {0, 1}"},
           {"float[1, 2, 1] {40}"}},
          {"y, present = com.microsoft.Attention<num_heads = 1, unidirectional = 1>(x, w)",
           {tokens, projection},
           {"float[1, 2, 1] {20, 30}", "float[2, 1, 1, 2, 1] {2, 4, 20, 40}"}},
          {R"(y, pk, pv = com.microsoft.MultiHeadAttention<num_heads = 1>(q, v, v, "", "", "", past, past))",
           {zeros, tokens, past},
           {"float[1, 2, 1] {6}", present, present}},
          {grouped + ">(q, v, v, past, past, last, total)",
           {zeros, tokens, past, "int32[1] {2}", "int32 {3}"},
           {"float[1, 2, 1] {7, 6}", present, present}},
          {grouped + ", local_window_size = 2>(q, v, v, past, past, last, total)",
           {zeros, tokens, "float[1, 1, 3, 1] {12, 99, 99}", "int32[1] {2}", "int32 {3}"},
           {"float[1, 2, 1] {7, 3}", present, present}},
          {"y = com.microsoft.RotaryEmbedding(x, first, c, s)",
           {"float[1, 1, 2, 2] {1, 2, 3, 4}", "int64[1] {1}", "float[3, 1] {1, 0, -1}", "float[3, 1] {0, 1, 0}"},
           {"float[1, 1, 2, 2] {-2, 1, -3, -4}"}},
      },
      with_contrib());
}

// ONNX Runtime 1.32's CPU kernels give these values, which are means of some of 1, 10, 100 and 1000.
TEST_CASE("ort-contrib: the masks of attention") {
  const char* values = "float[1, 4, 1] {1, 10, 100, 1000}";
  const char* weights = "float[1, 3] {0, 1, 1}";
  const std::string masked = R"(y = com.microsoft.Attention<num_heads = 1>(x, w, "", mask))";
  const std::string one_way = "y = com.microsoft.MultiHeadAttention<num_heads = 1, unidirectional = 1";
  const std::string lowest = R"(, mask_filter_value = -3.4028235e38>(q, v, v, "", mask))";
  check_runs(
      {
          {one_way + ">(q, v, v)", {"float[1, 1, 1] {0}", values}, {"float[1, 1, 1] {277.75}"}},
          {one_way + ">(q, v, v)", {"float[1, 3, 1] {0}", values}, {"float[1, 3, 1] {1, 5.5, 277.75}"}},
          {one_way + R"(>(q, v, v, "", mask))",
           {"float[1, 4, 1] {0}", values, "int32[1, 4] {0, 0, 1, 1}"},
           {"float[1, 4, 1] {1, 5.5, 100, 550}"}},
          {one_way + lowest,
           {"float16[1, 4, 1] {0}", "float16[1, 4, 1] {1, 10, 100, 1000}", "int32[1, 4] {0, 0, 1, 1}"},
           {"float16[1, 4, 1] {277.75, 277.75, 100, 550}"}},
          {masked, {values, weights, "int32[2] {3, 1}"}, {"float[1, 4, 1] {55}"}},
          {masked, {values, weights, "int32[5] {3, 0, 4, 0, 4}"}, {"float[1, 4, 1] {37}"}},
          {masked, {values, weights, "int32[1, 1] {0}"}, {"float[1, 4, 1] {277.75}"}},
      },
      with_contrib());
  check_refusals({{masked, {values, weights, "int32[1, 3] {1}"}, "3 and 4"},
                  {masked, {values, weights, "int32[3] {1}"}, "elements"}},
                 with_contrib());
}

TEST_CASE("ort-contrib: positions, rotary caches and the options of GroupQueryAttention") {
  const char* ones = "float[1, 2, 2] {1}";
  const std::string grouped = "y, pk = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, ";
  const std::string rotating =
      "g (float[1, n, 2] x, int32[1] last, int32 total, int64[1, n] ids) => (float[] y, float[] pk) "
      "<float[6, 1] c = {0, 1, 2, 3, 4, 5}, float[6, 1] s = {0, 0, 0, 0, 0, 0}> {" +
      grouped + R"(do_rotary = 1>(x, x, x, "", "", last, total, c, s, ids) })";
  const std::string plain = R"(>(q, v, v, "", "", last, total))";
  const std::vector<const char*> prompt{"float[1, 2, 1] {0}", "float[1, 2, 1] {2, 4}", "int32[1] {1}", "int32 {2}"};
  check_runs(
      {
          // On a first prompt, the positions count on from the first.
          {rotating,
           {ones, "int32[1] {1}", "int32 {2}", "int64[1, 2] {3, 1}"},
           {ones, "float[1, 1, 2, 2] {3, 3, 4, 4}"}},
          {grouped + R"(qk_output = 0, k_quant_type = "NONE", v_quant_type = "NONE")" + plain,
           prompt,
           {"float[1, 2, 1] {2, 3}", "float[1, 1, 2, 1] {2, 4}"}},
          {grouped + "causal = 0" + plain, prompt, {"float[1, 2, 1] {3}", "float[1, 1, 2, 1] {2, 4}"}},
          {"y = com.microsoft.RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 2>(x, ids, c, s)",
           {"float[1, 1, 2, 4] {1}", "int64[1, 2] {0, 1}", "float[2, 2] {5, 6, 7, 8}", "float[2, 2] {0}"},
           {"float[1, 1, 2, 4] {5, 5, 1, 1, 6, 6, 1, 1}"}},
      },
      with_contrib());
  check_refusals(
      {{"y, pk, pv, qk" + grouped.substr(grouped.find(" =")) + "qk_output = 1" + plain, prompt,
        "the output output_qk is not supported"},
       {grouped + R"(k_quant_type = "PER_TENSOR")" + plain, prompt, "a quantized KV cache is not supported"}},
      with_contrib());
}

}  // namespace
}  // namespace tenon::testing
