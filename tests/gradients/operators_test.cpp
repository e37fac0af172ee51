// The gradient of every operator that has one, against differences.
#include "core/ops/registry.hpp"
#include "tests/gradients/differences.hpp"

namespace tenon::testing {
namespace {

using Cases = std::vector<GradientCase>;

Cases elementwise_cases() {
  Cases cases{
      {"y = Add(a, b)", {"[2, 1, 3]", "[4, 1]"}},
      {"y = Add(a, a)", {"[3]"}},
      {"y = Add(a, b)", {"[0, 3]", "[1, 3]"}},
      {"y = Add <broadcast = 1, axis = 0> (a, b)", {"[2, 3]", "[2]"}, 6},
      {"y = Sub(a, b)", {"[]", "[2, 3]"}},
      {"y = Mul(a, b)", {"[2, 3]", "[2, 1]"}},
      {"y = Div(a, b)", {"[3]", "+[2, 3]"}},
      {"y = Mod <fmod = 1> (a, b)", {"$double[4] {5.3, -5.3, 0.2, 7}", "+[1]"}},
      {"y = Pow(a, b)", {"+[2, 3]", "[3]"}},
      {"y = Pow(a, b)", {"$double[4] {-2, 0, 0, 0.5}", "int64[4] {3, 2, 0, 1}"}},
      {"y = Where(c, a, b)", {"$bool[2, 1] {1, 0}", "[3]", "[2, 3]"}},
      {"y = Min(a, b, c)", {"[2, 3]", "[3]", "[]"}},
      {"y = Max(a, b)", {"[2, 3]", "[2, 1]"}},
      {"y = Sum(a, b, a)", {"[2, 3]", "[3]"}},
      {"y = Mean(a, b)", {"[2, 3]", "[3]"}},
      {"y = Clip(x, low, high)", {"[12]", "$double {-0.3}", "$double {0.4}"}},
      {"y = Clip(x, low, high)", {"[6]", "$double {0.4}", "$double {-0.3}"}},
      {"y = Clip(x, , high)", {"[6]", "$double {0.1}"}},
      {"y = Clip <min = -0.5> (x)", {"[6]"}, 6},
      {"y = PRelu(x, slope)", {"[2, 3]", "[3]"}},
      {"y = Gelu <approximate = \"tanh\"> (x)", {"[5]"}},
      {"y = Elu <alpha = 0.5> (x)", {"$double[3] {-1, 0.5, 2}"}},
      {"y = Celu <alpha = 2.0> (x)", {"[5]"}},
      {"y = ThresholdedRelu <alpha = 0.1> (x)", {"[6]"}},
      {"y = HardSwish(x)", {"$double[4] {-4, -1, 2, 4}"}},
      {"y = Softplus(x)", {"$double[3] {-3, 0, 2}"}},
      {"y = Acosh(x)", {"$double[2] {1.5, 3}"}},
      {"y = Log1p(x)", {"+[3]"}},
      {"y = SwiGLU <alpha = 0.5> (a, b)", {"[3]", "[3]"}},
      {"y = GeGLU(a, b)", {"[3]", "[3]"}},
      {"y = Dropout(x)", {"[5]"}},
      {"y = Dropout <seed = 3> (x, ratio, trains)", {"[16]", "float {0.25}", "bool {1}"}, newest_opset, false, true},
      {"y, mask = Dropout <seed = 3> (x, , trains)", {"[16]", "$bool {1}"}, newest_opset, false, true},
      {"y = Dropout(x, ratio, trains)", {"[4]", "float {0.25}", "$bool {0}"}},
      {"n = Cast <to = 7> (x)\n back = CastLike(n, x)\n y = Mul(back, x)", {"+[6]"}},
      {"like = RandomUniformLike <low = 2.0, high = 2.0> (x)\n y = Mul(like, x)", {"[3]"}},
      {"like = RandomNormalLike <mean = 2.0, scale = 0.0> (x)\n y = Mul(like, x)", {"[3]"}},
      {"one = Sign(x)\n drawn = Bernoulli(one)\n y = Mul(drawn, x)", {"+[3]"}},
  };
  for (const std::string op :
       {"Abs",         "Acos",      "Asin",     "Asinh", "Atan", "Atanh",  "Ceil",    "Cos",      "Cosh",
        "Erf",         "Exp",       "EyeLike",  "Floor", "Gelu", "Mish",   "Hardmax", "Identity", "Neg",
        "HardSigmoid", "LeakyRelu", "Relu",     "Round", "Selu", "Shrink", "Sigmoid", "Sign",     "Sin",
        "Sinh",        "Swish",     "Softsign", "Tan",   "Tanh", "Expm1"}) {
    cases.push_back({"y = " + op + "(x)", {"[2, 3]"}});
  }
  for (const std::string op : {"Log", "Reciprocal", "Sqrt"}) {
    cases.push_back({"y = " + op + "(x)", {"+[2, 3]"}});
  }
  return cases;
}

Cases product_cases() {
  return {
      {"y = MatMul(a, b)", {"[2, 3]", "[3, 4]"}},
      {"y = MatMul(a, b)", {"[2, 2, 3]", "[3, 2]"}},
      {"y = MatMul(a, b)", {"[2, 1, 2, 3]", "[2, 3, 2]"}},
      {"y = MatMul(a, b)", {"[3]", "[2, 3, 2]"}},
      {"y = MatMul(a, b)", {"[2, 2, 3]", "[3]"}},
      {"y = MatMul(a, b)", {"[3]", "[3]"}},
      {"y = MatMul(a, b)", {"[0, 3]", "[3, 2]"}},
      {"y = Gemm(a, b, c)", {"[2, 3]", "[3, 4]", "[4]"}},
      {"y = Gemm <transA = 1, alpha = 0.5, beta = 2.0> (a, b, c)", {"[3, 2]", "[3, 4]", "[2, 1]"}},
      {"y = Gemm <transA = 1> (a, b, c)", {"[2, 3, 2]", "[3, 4]", "[2, 1]"}},
      {"y = GroupedMatMul <transB = 1> (a, b, i, c)", {"[2, 3]", "[3, 4, 3]", "$int64[2, 2] {0, 2, 2, 2}", "[3, 4]"}},
      {"y = Gemm <transB = 1> (a, b)", {"[2, 3]", "[4, 3]"}},
      {"y = Gemm <transA = 1, transB = 1> (a, b, c)", {"[3, 2]", "[4, 3]", "[]"}},
      {"y = Einsum <equation = \"bij,jk->bik\"> (a, b)", {"[2, 2, 3]", "[3, 2]"}},
      {"y = Einsum <equation = \"ii,ij->j\"> (a, b)", {"[3, 3]", "[3, 2]"}},
      {"y = Resize(x, , scales)", {"[1, 2, 2, 3]", "float[4] {1, 1, 2, 1.5}"}},
      {"y = Resize <mode = \"linear\"> (x, , , sizes)", {"[1, 1, 3, 4]", "int64[4] {1, 1, 5, 2}"}},
      {"y = Resize <mode = \"cubic\", antialias = 1, axes = [1]> (x, , scales)", {"[2, 7]", "float[1] {0.6}"}},
      {"y = Resize <mode = \"linear\", coordinate_transformation_mode = \"align_corners\"> (x, , scales)",
       {"[2, 3]", "float[2] {2, 2}"}},
  };
}

Cases reduction_cases() {
  Cases cases{
      {"y = ReduceSum <noop_with_empty_axes = 1> (x)", {"[2, 3]"}},
      {"y = ReduceMean <noop_with_empty_axes = 1> (x)", {"[2, 3]"}},
      {"y = ReduceMean <axes = [0]> (x)", {"[2, 3]"}, 11},
      {"y = ReduceProd(x, axes)", {"$double[3, 3] {2, 3, 4, 0, 5, 6, 0, 0, 7}", "int64[1] {1}"}},
      {"y = LogCumSumExp <axis = -1> (x)", {"[2, 3]"}},
      {"y = CumSum(x, axis)", {"[2, 3]", "int64 {1}"}},
      {"y = CumSum <exclusive = 1, reverse = 1> (x, axis)", {"[3, 2]", "$int64 {0}"}},
      {"y = Softmax <axis = 0> (x)", {"[3, 2]"}},
      {"y = Softmax(x)", {"[2, 2, 2]"}, 11},
      {"y = LogSoftmax(x)", {"[2, 3]"}},
      {"y, places = TopK(x, k)", {"[2, 4]", "int64[1] {2}"}},
  };
  for (const std::string kind : {"Sum", "Mean", "Min", "Max", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"}) {
    const char* input = kind == "LogSum" ? "+[2, 3, 2]" : "[2, 3, 2]";
    cases.push_back({"y = Reduce" + kind + " <keepdims = 0> (x, axes)", {input, "int64[2] {-1, 0}"}});
    cases.push_back({"y = Reduce" + kind + "(x)", {input}});
  }
  return cases;
}

Cases movement_cases() {
  return {
      {"y = Reshape(x, shape)", {"[2, 3, 2]", "int64[2] {0, -1}"}},
      {"y = Reshape(x, shape)", {"[2, 3]", "$int64[2] {3, 2}"}},
      {"y = Flatten(x)", {"[2, 3, 2]"}},
      {"y = Squeeze(x, axes)", {"[2, 1]", "int64[1] {1}"}},
      {"y = Unsqueeze(x, axes)", {"[2]", "int64[2] {0, 2}"}},
      {"y = Expand(x, shape)", {"[3, 1]", "int64[3] {2, 1, 2}"}},
      {"y = Transpose <perm = [1, 2, 0]> (x)", {"[2, 3, 2]"}},
      {"y = Transpose(x)", {"[2, 3]"}},
      {"y = Tile(x, repeats)", {"[2, 3]", "int64[2] {2, 3}"}},
      {"y = Concat <axis = -1> (a, b, a)", {"[2, 1]", "[2, 3]"}},
      {"a, b, c = Split <num_outputs = 3> (x)", {"[5, 2]"}},
      {"a, b = Split <axis = 1> (x, sizes)\n size = Size(a)\n y = Exp(b)", {"[2, 4]", "int64[2] {1, 3}"}},
      {"y = Slice(x, starts, ends)", {"[4, 3]", "int64[1] {1}", "int64[1] {-1}"}},
      {"y = Slice(x, starts, ends, axes)", {"[3, 4]", "int32[2] {-3, 0}", "int32[2] {99, 2}", "int32[2] {-1, 0}"}},
      {"y = Slice(x, starts, ends)", {"[4]", "$int64[1] {3}", "$int64[1] {1}"}},
      {"y = Slice(x, starts, ends, , steps)", {"[5, 3]", "int64[2] {4, 0}", "int64[2] {-9, 3}", "int64[2] {-2, 2}"}},
      {"y = Pad(x, pads, value)", {"[2, 3]", "int64[4] {1, -1, 0, 2}", "[]"}},
      {"y = Pad <mode = \"reflect\"> (x, pads)", {"[2, 3]", "int64[4] {1, 2, 0, 1}"}},
      {"y = Pad <mode = \"edge\"> (x, pads, , axes)", {"[2, 3]", "int64[2] {2, 1}", "int64[1] {-1}"}},
      {"y = CenterCropPad(x, shape)", {"[4, 2]", "int64[2] {2, 5}"}},
      {"y = DepthToSpace <blocksize = 2> (x)", {"[1, 8, 1, 2]"}},
      {"y = DepthToSpace <blocksize = 2, mode = \"CRD\"> (x)", {"[1, 8, 1, 2]"}},
      {"y = SpaceToDepth <blocksize = 2> (x)", {"[1, 2, 2, 4]"}},
      {"y = Trilu(x, k)", {"[3, 3]", "int64 {1}"}},
      {"y = ReverseSequence(x, lengths)", {"[3, 2]", "$int64[2] {2, 3}"}},
      {"y = Compress <axis = 1> (x, keeps)", {"[2, 3]", "$bool[3] {1, 0, 1}"}},
      {"y = OneHot(indices, depth, values)", {"$int64[2] {2, 0}", "int64 {3}", "[2]"}},
      {"y = Gather(x, indices)", {"[4, 2]", "$int64[2, 2] {3, -1, 0, 3}"}},
      {"y = Gather <axis = 1> (x, indices)", {"[2, 3, 2]", "$int32[1, 3] {2, 2, 0}"}},
      {"y = Gather <axis = -1> (x, index)", {"[2, 3]", "int64 {1}"}},
      {"y = GatherElements <axis = 1> (x, indices)", {"[2, 3]", "$int64[2, 2] {2, 2, -1, 0}"}},
      {"y = GatherND <batch_dims = 1> (x, indices)", {"[2, 3, 2]", "$int64[2, 2, 1] {1, 1, 0, 2}"}},
      {"y = ScatterElements(x, indices, updates)", {"[3, 2]", "$int64[1, 2] {2, 0}", "[1, 2]"}},
      {"y = ScatterElements <reduction = \"add\"> (x, indices, updates)", {"[3]", "$int64[2] {1, 1}", "[2]"}},
      {"y = ScatterND(x, indices, updates)", {"[3, 2]", "$int64[2, 1] {2, 0}", "[2, 2]"}},
      {"y = ScatterND <reduction = \"add\"> (x, indices, updates)", {"[3, 2]", "$int64[2, 1] {1, 1}", "[2, 2]"}},
      {"y = TensorScatter(cache, update, starts)", {"[2, 3, 2]", "[2, 1, 2]", "$int64[2] {2, 0}"}},
  };
}

Cases window_cases() {
  return {
      {"y = Conv <pads = [1, 1, 1, 1]> (x, w, b)", {"[2, 2, 3, 4]", "[3, 2, 3, 3]", "[3]"}},
      {"y = Conv <strides = [2, 3], pads = [1, 0, 0, 2]> (x, w)", {"[2, 1, 5, 6]", "[2, 1, 3, 2]"}},
      {"y = Conv <pads = [3, 0]> (x, w)", {"[1, 2, 3]", "[2, 2, 2]"}},
      {"y = Conv <strides = [4], pads = [2, 0]> (x, w, b)", {"[1, 1, 1]", "[1, 1, 1]", "[1]"}},
      {"y = Conv <group = 2, dilations = [2]> (x, w)", {"[3, 4, 6]", "[6, 2, 2]"}},
      {"y = Conv <group = 3, strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)", {"[2, 3, 4, 4]", "[3, 1, 3, 3]"}},
      {"y = Conv <auto_pad = \"SAME_UPPER\", strides = [2]> (x, w)", {"[1, 2, 6]", "[2, 2, 3]"}},
      {"y = Conv <auto_pad = \"SAME_LOWER\"> (x, w)", {"[1, 1, 3, 2, 3]", "[2, 1, 2, 2, 2]"}},
      {"y = Conv <strides = [3], pads = [2, 2]> (x, w)", {"[2, 2, 4]", "[2, 2, 1]"}},
      {"y = ConvTranspose <strides = [2, 2], pads = [1, 0, 0, 1], output_padding = [1, 0]> (x, w, b)",
       {"[2, 2, 2, 3]", "[2, 3, 3, 2]", "[3]"}},
      {"y = ConvTranspose <group = 2, dilations = [2]> (x, w)", {"[2, 4, 3]", "[4, 3, 2]"}},
      {"y = ConvTranspose <strides = [2], output_shape = [6]> (x, w)", {"[1, 2, 3]", "[2, 1, 3]"}},
      {"y = ConvTranspose <strides = [3], auto_pad = \"SAME_UPPER\"> (x, w)", {"[1, 2, 3]", "[2, 1, 2]"}},
      {"y, state = CausalConvWithState <activation = \"silu\"> (x, w, b, past)",
       {"[1, 2, 4]", "[2, 1, 3]", "[2]", "[1, 2, 2]"},
       newest_opset,
       true},
      {"y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)", {"[2, 2, 4, 5]"}},
      {"y, places = MaxPool <kernel_shape = [2, 2], dilations = [2, 1], storage_order = 1> (x)", {"[1, 2, 4, 3]"}},
      {"y = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 1> (x)", {"[1, 2, 5]"}},
      {"y = AveragePool <kernel_shape = [3, 2], strides = [2, 1], pads = [1, 1, 1, 0]> (x)", {"[2, 2, 4, 3]"}},
      {"y = AveragePool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1, count_include_pad = 1> (x)",
       {"[1, 2, 6]"}},
      {"y = AveragePool <kernel_shape = [2], dilations = [2], auto_pad = \"SAME_LOWER\"> (x)", {"[1, 2, 5]"}},
      {"y = AveragePool <kernel_shape = [4, 2], strides = [3, 1]> (x)", {"[1, 2, 2, 3]"}},
      {"y = MaxPool <kernel_shape = [4], strides = [3]> (x)", {"[1, 2, 2]"}},
      {"y = LpPool <kernel_shape = [2, 2], p = 3> (x)", {"[1, 2, 3, 3]"}},
      {"y = GlobalAveragePool(x)", {"[2, 2, 2, 3]"}},
      {"y = GlobalMaxPool(x)", {"[2, 2, 2, 3]"}},
      {"y = GlobalLpPool(x)", {"[2, 2, 3]"}},
      {"y = MaxUnpool <kernel_shape = [2], strides = [2]> (x, places)", {"[1, 2, 2]", "$int64[1, 2, 2] {1, 2, 4, 7}"}},
      {"y = MaxUnpool <kernel_shape = [2], strides = [2]> (x, places, shape)",
       {"[1, 2, 2]", "$int64[1, 2, 2] {1, 2, 4, 7}", "int64[3] {1, 2, 5}"},
       newest_opset,
       true},
  };
}

Cases layer_cases() {
  return {
      {"y = BatchNormalization(x, scale, bias, mean, variance)", {"[2, 3, 2]", "[3]", "[3]", "[3]", "+[3]"}},
      {"y, m, v = BatchNormalization <training_mode = 1> (x, scale, bias, mean, variance)",
       {"[3, 2, 2, 2]", "[2]", "[2]", "[2]", "+[2]"}},
      {"y = BatchNormalization(x, scale, bias, mean, variance)", {"[2, 2]", "[2]", "[2]", "[2]", "+[2]"}, 9},
      {"y = LayerNormalization(x, scale, bias)", {"[2, 2, 4]", "[4]", "[4]"}},
      {"y = LayerNormalization <axis = 1> (x, scale)", {"[2, 2, 3]", "[2, 3]"}},
      {"y = RMSNormalization(x, scale)", {"[2, 4]", "[4]"}},
      {"y = InstanceNormalization(x, scale, bias)", {"[2, 2, 4]", "[2]", "[2]"}},
      {"y = GroupNormalization <num_groups = 2> (x, scale, bias)", {"[2, 4, 2]", "[4]", "[4]"}},
      {"y = LpNormalization(x)", {"[2, 3]"}},
      {"y = LpNormalization <p = 1, axis = 0> (x)", {"[3, 2]"}},
      {"y = MeanVarianceNormalization(x)", {"[2, 2, 2, 2]"}},
      {"y = LRN <size = 3, alpha = 0.5> (x)", {"[1, 4, 2, 2]"}},
      {"y = SoftmaxCrossEntropyLoss(scores, labels)", {"[3, 4]", "$int64[3] {1, 3, 1}"}},
      {"y, logs = SoftmaxCrossEntropyLoss <ignore_index = -1> (scores, labels, weights)",
       {"[2, 3, 2]", "$int64[2, 2] {0, -1, 2, 2}", "+[3]"}},
      {"y = NegativeLogLikelihoodLoss <reduction = \"none\"> (scores, labels)", {"[2, 3]", "$int32[2] {2, 0}"}},
      {"y = NegativeLogLikelihoodLoss <reduction = \"sum\"> (scores, labels, weights)",
       {"[2, 3]", "$int64[2] {2, 2}", "+[3]"}},
      // The mean squared error, and binary cross-entropy on logits.
      {"gap = Sub(x, target)\n squares = Mul(gap, gap)\n y = ReduceMean <keepdims = 0> (squares)", {"[4]", "[4]"}},
      {"soft = Softplus(x)\n hit = Mul(x, target)\n each = Sub(soft, hit)\n y = ReduceMean(each)", {"[4]", "+[4]"}},
      {"y = Attention <is_causal = 1> (q, k, v)", {"[1, 2, 3, 2]", "[1, 1, 3, 2]", "[1, 1, 3, 2]"}},
      // The first query sees no key.
      {"y = Attention <is_causal = 1, left_window_size = 1> (q, k, v, mask)",
       {"[1, 1, 3, 2]", "[1, 1, 3, 2]", "[1, 1, 3, 2]", "$bool[3] {0, 1, 1}"}},
      {"y, keys, values = Attention <q_num_heads = 2, kv_num_heads = 2, softcap = 2.0> (q, k, v, mask, past_k, past_v)",
       {"[1, 2, 4]", "[1, 2, 4]", "[1, 2, 4]", "[2, 3]", "[1, 2, 1, 2]", "[1, 2, 1, 2]"}},
      {"y = RotaryEmbedding(x, cosines, sines, positions)",
       {"[1, 2, 2, 4]", "[3, 2]", "[3, 2]", "$int64[1, 2] {2, 0}"}},
      {"w2, v2 = ai.onnx.preview.training.Momentum <alpha = 0.5, beta = 1.0, mode = \"standard\"> (r, t, w, g, v)",
       {"+[]", "int64 {1}", "[3]", "[3]", "[3]"}},
      {"w2, h2 = ai.onnx.preview.training.Adagrad(r, t, w, g, h)", {"+[]", "int64 {1}", "[3]", "[3]", "+[3]"}},
      {"w2, v2, h2 = ai.onnx.preview.training.Adam(r, t, w, g, v, h)",
       {"+[]", "int64 {1}", "[3]", "[3]", "[3]", "+[3]"}},
  };
}

Cases recurrent_cases() {
  Cases cases{
      {"y, h = RNN(x, w, r, b)", {"[3, 2, 2]", "[1, 2, 2]", "[1, 2, 2]", "[1, 4]"}},
      {"y = RNN <direction = \"bidirectional\", activations = [\"ScaledTanh\", \"Elu\"], activation_alpha = [2.0, 0.5],"
       " layout = 1> (x, w, r, , , start)",
       {"[1, 3, 2]", "[2, 2, 2]", "[2, 2, 2]", "[1, 2, 2]"}},
      {"y, h = GRU <direction = \"reverse\"> (x, w, r, b, lengths, start)",
       {"[3, 3, 1]", "[1, 6, 1]", "[1, 6, 2]", "[1, 12]", "$int32[3] {3, 0, 2}", "[1, 3, 2]"}},
      {"y = GRU <linear_before_reset = 1, clip = 0.5, activations = [\"HardSigmoid\", \"Softsign\"]> (x, w, r, b)",
       {"[2, 1, 2]", "[1, 6, 2]", "[1, 6, 2]", "[1, 12]"}},
      {"y, h, c = LSTM(x, w, r, b, lengths, start, cell, peepholes)",
       {"[2, 2, 1]", "[1, 8, 1]", "[1, 8, 2]", "[1, 16]", "$int32[2] {1, 2}", "[1, 2, 2]", "[1, 2, 2]", "[1, 6]"}},
      {"y = LSTM <direction = \"bidirectional\", input_forget = 1> (x, w, r)", {"[2, 1, 2]", "[2, 4, 2]", "[2, 4, 1]"}},
  };
  for (GradientCase& row : cases) {
    row.needs_fixed_sizes = true;
  }
  return cases;
}

TEST_CASE("element-wise gradients match differences") { check_gradients(elementwise_cases()); }
TEST_CASE("gradients of products match differences") { check_gradients(product_cases()); }
TEST_CASE("gradients of reductions match differences") { check_gradients(reduction_cases()); }
TEST_CASE("gradients of moves match differences") { check_gradients(movement_cases()); }
TEST_CASE("gradients of convolutions and pools match differences") { check_gradients(window_cases()); }
TEST_CASE("gradients of normalisations, losses and attention match differences") { check_gradients(layer_cases()); }
TEST_CASE("recurrent gradients match differences") { check_gradients(recurrent_cases()); }

TEST_CASE("every operator that has a gradient or a decomposition has a row") {
  std::string rows;
  for (const auto table : {elementwise_cases, product_cases, reduction_cases, movement_cases, window_cases, layer_cases,
                           recurrent_cases}) {
    for (const GradientCase& row : table()) {
      rows += row.nodes + "\n";
    }
  }
  const OpRegistry registry;
  for (const Definition& definition : registry.definitions()) {
    const bool has_parts = definition.decomposition && definition.execution != Execution::lowered;
    // No file names the operators of that domain: Dropout's rows reach the one with a gradient.
    if ((definition.gradient || has_parts) && definition.domain != "tenon") {
      const std::string call = "= " + definition.domain + (definition.domain.empty() ? "" : ".") + definition.name;
      const bool has_row = rows.find(call + "(") != std::string::npos || rows.find(call + " <") != std::string::npos;
      CHECK_MESSAGE(has_row, definition.name);
    }
  }
}

TEST_CASE("where differences cannot tell, gradients are as documented") {
  struct Corner {
    const char* nodes;
    const char* input;
    const char* gradient;
  };
  const Runtime runtime(config_for());
  for (const auto& [nodes, input, expected] : std::initializer_list<Corner>{
           {"y = Relu(x)", "float[2] {0, 1}", "float[2] {0, 1}"},
           {"y = Abs(x)", "float[2] {0, -1}", "float[2] {0, -1}"},
           {"y = Max(x, x)", "float[2] {1, 2}", "float[2] {1, 1}"},
           {"y = ReduceMax(x)", "float[3] {2, 1, 2}", "float[3] {0.5, 0, 0.5}"},
           {"y = MaxPool <kernel_shape = [2]> (x)", "float[1, 1, 2] {3, 3}", "float[1, 1, 2] {1, 0}"},
           {"y = ReduceL2(x)", "float[2] {0, 0}", "float[2] {0, 0}"},
           {"y = Elu(x)", "float[2] {1000, -1000}", "float[2] {1, 0}"},
           {"y = Softplus(x)", "float[2] {1000, -1000}", "float[2] {1, 0}"},
           {"half = Cast <to = 10> (x)\n y = Mul(half, half)", "float[2] {1, -3}", "float[2] {2, -6}"},
           {"y = ReduceMean(x)", "float16[4] {1, 2, 3, 4}", "float16[4] {0.25}"},
           {"y = Tanh(x)", "bfloat16[1] {0}", "bfloat16[1] {1}"}}) {
    INFO(std::string(nodes));
    const Tensor x = tensor(input);
    const std::string type = onnx_name(x.dtype()) + x.type_name().substr(x.type_name().find('['));
    const std::string summed = std::string(nodes) + "\n sum = ReduceSum <keepdims = 0> (y)";
    const Program derived = differentiate(runtime.load_bytes(model_around(summed, {{type}})));
    CHECK_EQ(difference(run(derived, {x}).back(), value(expected)), "");
  }
}

}  // namespace
}  // namespace tenon::testing
