// Models on which symbolic and real inference must agree.
#include "tests/shape_inference/agreement.hpp"

namespace tenon::testing {
namespace {

void add_windows(std::vector<AgreementRow>& rows) {
  for (const std::string padding : {"pads = [0, 0]", "pads = [1, 1]", "pads = [0, 4]", R"(auto_pad = "SAME_UPPER")",
                                    R"(auto_pad = "SAME_LOWER")", R"(auto_pad = "VALID")"}) {
    for (const std::string steps : {"strides = [1]", "strides = [3]", "strides = [2], dilations = [2]"}) {
      std::string window = "<";
      window.append(padding).append(", ").append(steps);
      rows.push_back({"y = Conv" + window + ">(x, w)", {"float[N, 2, L]", "float[M, 2, K]"}});
      rows.push_back({"y = ConvTranspose" + window + ">(x, w)", {"float[N, 2, L]", "float[2, M, K]"}});
      rows.push_back({"y, i = MaxPool" + window + ", kernel_shape = [3], ceil_mode = 1>(x)", {"float[N, C, L]"}});
      rows.push_back({"y = AveragePool" + window + ", kernel_shape = [2]>(x)", {"float[N, C, L]"}});
      rows.push_back({"y = MaxPool" + window + ", kernel_shape = [5]>(x)", {"float[N, C, L]"}});
    }
  }
  rows.insert(
      rows.end(),
      {
          {"y = Conv<group = 2>(x, w, b)", {"float[1, C, 4]", "float[M, 1, 3]", "float[M]"}, 0, 4},
          {"y = ConvTranspose<output_shape = [9], strides = [2]>(x, w)", {"float[N, 1, L]", "float[1, 2, 3]"}},
          {"y = ConvInteger(x, w, xz, wz)", {"uint8[N, 1, L]", "int8[3, 1, 2]", "uint8", "int8[Z]"}},
          {"y = QLinearConv(x, s, z, w, ws, z, s, z)",
           {"uint8[N, 1, L]", "float", "uint8", "uint8[3, 1, 2]", "float[Z]"}},
          {"y = DeformConv<pads = [1, 0]>(x, w, offset)", {"float[N, 1, L]", "float[3, 1, 2]", "float[N, 2, L]"}},
          {"y, s = CausalConvWithState(x, w)", {"float[N, C, L]", "float[C, 1, K]"}},
          {"image = Shape(like) y = Col2Im(x, image, block)", {"float[W]", "float[N, C, L]", "int64[1] {2}"}, 0, 4},
          {"y = LpPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)", {"float[N, C, H, W]"}},
          {"a = GlobalAveragePool(x) b = GlobalMaxPool(x) c = GlobalLpPool(x)", {"float[N, C, H, W]"}},
          {"y = MaxUnpool<kernel_shape = [2], strides = [3], pads = [1, 1]>(x, i)",
           {"float[N, C, L]", "int64[N, C, L]"}},
          {"s = Shape(like) y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i, s)",
           {"float[N, 1, W]", "float[N, 1, L]", "int64[N, 1, L]"}},
      });
}

void add_normalizations(std::vector<AgreementRow>& rows) {
  const char* image = "float[N, C, L]";
  rows.insert(
      rows.end(),
      {
          {"a = Softmax(x) b = LogSoftmax<axis = 0>(x) c = Hardmax<axis = -2>(x)", {image}},
          {"a = Softmax(x) b = LogSoftmax<axis = 2>(x)", {image}, 11},
          {"a = LpNormalization(x) b = LRN<size = 3>(x) c = MeanVarianceNormalization<axes = [-1]>(x)", {image}},
          {"y, m, d = LayerNormalization<axis = 1>(x, s, b)", {image, "float[K]", "float[C, 1]"}, 0, 3},
          {"y = RMSNormalization(x, s)", {image, "float[K]"}, 0, 3},
          {"y, a, b = BatchNormalization<training_mode = 1>(x, p, p, p, p)", {image, "float[K]"}, 0, 3},
          {"y = InstanceNormalization(x, p, p)", {image, "float[K]"}, 0, 3},
          {"y = GroupNormalization<num_groups = 2>(x, p, p)", {image, "float[C]"}},
          {R"(y = NegativeLogLikelihoodLoss<reduction = "none">(x, t))", {image, "int64[N, K]"}, 0, 3},
          {"y, p = SoftmaxCrossEntropyLoss(x, t, w)", {image, "int64[N, L]", "float[K]"}, 0, 3},
      });
}

void add_sampling(std::vector<AgreementRow>& rows) {
  rows.insert(rows.end(),
              {
                  {R"(y = Resize(x, "", scales))", {"float[N, H, W]", "float[3] {2, 0.7, 1.3333334}"}, 0, 40},
                  {R"(sizes = Shape(like) y = Resize(x, "", "", sizes))", {"float[A, B]", "float[H, W]"}},
                  {R"(y = Resize<keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes))",
                   {"float[H, W]", "int64[2] {5, 7}"}},
                  {R"(y = Resize<keep_aspect_ratio_policy = "not_smaller", axes = [2, 1]>(x, "", "", sizes))",
                   {"float[N, H, W]", "int64[2] {5, 7}"}},
                  {"y = Resize(x, scales)", {"float[H, W]", "float[2] {0.6, 1.5}"}, 10},
                  {"y = GridSample(x, grid)", {"float[N, C, H, W]", "float[N, A, B, K]"}, 0, 3},
                  {"size = Shape(like) y = AffineGrid(theta, size)", {"float[N, C, H, W]", "float[M, 2, 3]"}, 0, 3},
                  {"y = RoiAlign(x, rois, i)", {"float[N, C, H, W]", "float[R, 4]", "int64[S]"}, 0, 3},
                  {"y = MaxRoiPool<pooled_shape = [2, 3]>(x, rois)", {"float[N, C, H, W]", "float[R, 5]"}},
                  {"y = NonMaxSuppression(boxes, scores)", {"float[N, B, 4]", "float[N, C, S]"}, 0, 3},
              });
}

void add_sequences(std::vector<AgreementRow>& rows) {
  const char* tokens = "float[B, S, 4]";
  const char* past = "float[B, 1, P, 2]";
  rows.insert(
      rows.end(),
      {
          {"y, h = RNN(x, w, r)", {"float[S, B, I]", "float[1, H, I]", "float[1, H, K]"}, 0, 3},
          {"y, h = GRU<layout = 1, hidden_size = 2>(x, w, r)", {tokens, "float[1, 6, I]", "float[1, 6, 2]"}},
          {R"(y, h, c = LSTM<direction = "bidirectional">(x, w, r))", {tokens, "float[2, 8, 4]", "float[2, 8, H]"}},
          {"y = Attention(q, k, k)", {"float[B, H, S, D]", "float[B, G, T, D]"}, 0, 4},
          {"y, pk, pv, s = Attention<q_num_heads = 2, kv_num_heads = 1>(q, k, k, mask, past, past)",
           {tokens, "float[B, T, 2]", "bool[S, M]", past}},
          {R"(y, s = LinearAttention<q_num_heads = 2, kv_num_heads = 2, update_rule = "gated">(q, q, v, "", decay))",
           {tokens, "float[B, S, V]", "float[B, S, G]"},
           0,
           4},
          {"y = RotaryEmbedding(x, cache, cache, i)", {"float[B, H, S, D]", "float[P, 1]", "int64[1, S]"}, 0, 4},
      });
}

}  // namespace

std::vector<AgreementRow> nn_rows() {
  std::vector<AgreementRow> rows;
  add_windows(rows);
  add_normalizations(rows);
  add_sampling(rows);
  add_sequences(rows);
  return rows;
}

}  // namespace tenon::testing
