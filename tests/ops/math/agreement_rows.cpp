// Models on which symbolic and real inference must agree.
#include "tests/shape_inference/agreement.hpp"

namespace tenon::testing {
namespace {

using Rows = std::vector<AgreementRow>;

constexpr const char* three = "int64[1] {3}";
/// Makes `n`, which may have either sign, and `m`, which may be zero.
constexpr const char* sizes = "s = Shape(a) n = Sub(s, three) m = Shape(b) ";

void add_elementwise(Rows& rows) {
  for (const std::string op : {"Acos",
                               "Acosh",
                               "Asin",
                               "Asinh",
                               "Atan",
                               "Atanh",
                               "Bernoulli",
                               "Ceil",
                               "Celu",
                               "Cos",
                               "Cosh",
                               "Elu",
                               "Erf",
                               "Exp",
                               "Expm1",
                               "Floor",
                               "Gelu",
                               "HardSigmoid",
                               "HardSwish",
                               "IsInf",
                               "IsNaN",
                               "LeakyRelu",
                               "Log",
                               "Log1p",
                               "LogCumSumExp",
                               "Mish",
                               "RandomNormalLike",
                               "RandomUniformLike",
                               "Reciprocal",
                               "Round",
                               "Selu",
                               "Shrink",
                               "Sigmoid",
                               "Sin",
                               "Sinh",
                               "Softplus",
                               "Softsign",
                               "Sqrt",
                               "Swish",
                               "Tan",
                               "Tanh",
                               "ThresholdedRelu"}) {
    rows.push_back({"y = " + op + "(x)", {"float[N, 2]"}});
  }
  for (const std::string op : {"Add", "Sum", "Mean", "PRelu"}) {
    rows.push_back({"y = " + op + "(a, b)", {"float[N, M, 2]", "float[K, L]"}, 0, 2});
  }
  for (const std::string op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor", R"(BitShift<direction = "LEFT">)"}) {
    rows.push_back({"c = BitwiseNot(a) y = " + op + "(c, b)", {"uint8[N]", "uint8[M]"}, 0, 2});
  }
}

void add_contents(Rows& rows) {
  const auto add = [&rows](const std::string& nodes) {
    rows.push_back({sizes + nodes, {"float[N]", three, "float[M]"}});
  };
  for (const std::string op : {"Add", "Sub", "Mul", "Div", "Mod", "Mod<fmod = 1>", "Min", "Max", "Clip", "Equal",
                               "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    add("y = " + op + "(n, m)");
  }
  for (const std::string op : {"Neg", "Abs", "Sign", "Relu", "Cast<to = 9>", "Cast<to = 6>"}) {
    add("y = " + op + "(n)");
  }
  for (const std::string op : {"And", "Or", "Xor"}) {
    add("p = Less(n, m) q = Equal(m, three) r = Not(q) c = " + op + "(p, r) y = Where(c, n, m)");
  }
  for (const std::string op : {"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"}) {
    add("both = Concat<axis = 0>(n, m) y = " + op + "(both)");
  }
  add("y = Pow(n, three)");
  add("d = Neg(three) y = Div(n, d) z = Mod(n, d)");
}

void add_products(Rows& rows) {
  const Rows products{
      {"y = MatMul(a, b)", {"float[B, N, K]", "float[C, L, 3]"}, 0, 2},
      {"y = MatMul(a, b)", {"float[K]", "float[B, 2, M]"}, 0, 3},
      {"y = Gemm<transB = 1>(a, b, c)", {"float[N, K]", "float[M, L]", "float[C]"}, 28, 2},
      {"y = GroupedMatMul(a, b, i)", {"float[N, K]", "float[G, L, 3]", "int64[M, 2]"}, 0, 2},
      {"y = Pack<radix = 3, group_size = 2>(x)", {"uint8[N, M]"}},
      {"n = Size(a) y = Unpack<bits = 3>(x, n)", {"float[N]", "uint8[M]"}, 0, 4},
      {R"(y = DequantizePacked<format = "gguf:q4_0", shape = [0, 32]>(x))", {"uint8[N]"}, 0, 2},
      {"y = Det(a)", {"float[B, N, M]"}, 0, 2},
      {R"(y = Einsum<equation = "...ii,...ij">(a, b))", {"float[B, N, M]", "float[C, K, 2]"}, 0, 2},
      {"y = MatMulInteger(a, b, p)", {"int8[N, K]", "int8[K, M]", "int8[P]"}, 0, 2},
      {"y = QLinearMatMul(a, s, z, b, t, z, s, z)", {"int8[N, K]", "float", "int8", "int8[K, M]", "float[T]"}, 0, 2},
      {"y = QuantizeLinear(x, s)", {"float[N, M]", "float[S]"}, 0, 3},
      {"y = DequantizeLinear<block_size = 2>(x, s)", {"int8[2, M]", "float[2, S]"}, 0, 4},
      {"y, s, z = DynamicQuantizeLinear(x)", {"float[N]"}},
  };
  rows.insert(rows.end(), products.begin(), products.end());
}

void add_reductions(Rows& rows) {
  for (const std::string op : {"ReduceMean", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp<keepdims = 0>",
                               "ReduceSumSquare", "CumSum", "CumProd"}) {
    rows.push_back({"y = " + op + "(x, axes)", {"float[N, M, K]", "int64[1] {-2}"}});
  }
  rows.push_back({"y = ArgMax(x) z = ArgMin<axis = -1, keepdims = 0>(x)", {"float[N, M]"}});
}

void add_signals(Rows& rows) {
  const Rows signals{
      {"y = DFT<onesided = 1>(x) z = DFT<onesided = 1, inverse = 1>(y)", {"float[B, N, 1]"}},
      {"n = Size(a) y = DFT(x, n)", {"float[L]", "float[B, N, P]"}, 0, 3},
      {"step = Size(a) y = STFT(x, step, window)", {"float[S]", "float[B, N, 1]", "float[W]"}},
      {"n = Size(a) x = HannWindow(n) y = HammingWindow(n) z = BlackmanWindow(n)", {"float[N]"}, 28},
      {"n = Size(a) m = Size(b) y = MelWeightMatrix(n, m, rate, edge, edge)",
       {"float[N]", "float[M]", "int64", "float"}},
  };
  rows.insert(rows.end(), signals.begin(), signals.end());
}

}  // namespace

std::vector<AgreementRow> math_rows() {
  Rows rows{
      {"y = RandomNormal<shape = [2, 0]>() z = RandomUniform<shape = [3]>()", {}},
      {"y = Multinomial<sample_size = 2>(x)", {"float[N, C]"}},
      {"y = SwiGLU(a, b) z = GeGLU(a, b)", {"float[N, 2]", "float[M, K]"}, 0, 2},
      {"y = tenon.Detach(x)", {"float[N, 2]"}},
      {R"(y, mask = tenon.TrainingDropout(x, "", training))", {"float[N]", "bool"}},
      {"c = StringConcat(a, b) y = RegexFullMatch(c)", {"string[N]", "string[M]"}, 0, 2},
      {"y, n = StringSplit(x)", {"string[N]"}, 0, 8, true},
      {"y = StringNormalizer(x)", {"string[R, N]"}, 0, 2},
      {"y = TfIdfVectorizer<min_gram_length = 1, max_gram_length = 1, max_skip_count = 0, ngram_counts = [0], "
       "ngram_indexes = [4], pool_int64s = [1]>(x)",
       {"int64[N, C]"}},
      {R"(<ir_version: 10, opset_import: ["ai.onnx.ml": 4]> g (int64[N] x) => (float[N] y) {
          y = ai.onnx.ml.LabelEncoder<keys_int64s = [4], values_floats = [2.0]>(x)
        })",
       {}},
      {"y = tenon.SquaredDistances(a, b)", {"float[N, F]", "float[M, F]"}},
      {"y = tenon.PairwiseCoupling<class_count = 3>(odds)", {"float[N, 3]"}},
      {R"(y = tenon.Forest<roots = [0], features = [2], modes = [0], missing_is_true = [0], true_children = [-1],
          false_children = [-1], splits = double[1] {0}, members = double[1] {0}, member_ends = [0], vote_ends = [1],
          targets = [0], weights = double[1] {1}, target_count = 3>(x))",
       {"float[N, F]"}},
  };
  for (const std::string step : {"w, v = ai.onnx.preview.training.Adagrad(r, t, x, g, x)",
                                 "w, v, h = ai.onnx.preview.training.Adam(r, t, x, g, x, x)",
                                 "w, v = ai.onnx.preview.training.Momentum<alpha = 0.5, beta = 0.5>(r, t, x, g, x)"}) {
    rows.push_back({step, {"float", "int64", "float[N]", "float[M]"}, 0, 2});
  }
  add_elementwise(rows);
  add_contents(rows);
  add_products(rows);
  add_reductions(rows);
  add_signals(rows);
  return rows;
}

}  // namespace tenon::testing
