// The core's own passes: what each removes or raises, and that the answer stays.
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

struct Row {
  const char* pass;
  const char* constants;
  const char* nodes;
  const char* steps;
  const char* input = "float[n, 4]";
  std::vector<std::int64_t> shape = {3, 4};
};

std::string model_of(const Row& row) {
  return std::string("g (") + row.input + " x) => (float[] y) <" + row.constants + "> {" + row.nodes + "}";
}

Config without(const std::string& pass) {
  Config config = config_for();
  config.disabled_passes = {pass};
  return config;
}

/// The pass leaves these steps, and the same answer as no pass at all.
void check_rows(std::initializer_list<Row> rows, bool pass_applies) {
  for (const Row& row : rows) {
    INFO(std::string(row.nodes));
    const std::vector<Value> inputs{random_tensor(DType::float32, row.shape, 1, -3, 3)};
    const Program program = load(model_of(row));
    CHECK(steps_of(program, inputs) == row.steps);
    CHECK((steps_of(load(model_of(row), without(row.pass)), inputs) != row.steps) == pass_applies);
    CHECK(difference(run(program, inputs)[0], run(load(model_of(row), without("all")), inputs)[0]) == "");
  }
}

const char* const gelu_constants =
    "float root = {1.4142135}, float one = {1}, float half = {0.5}, float three = {3}, "
    "float cubic = {0.044715}, float slope = {0.7978846}";
const char* const norm_constants =
    "int64[1] last = {-1}, int64[1] first = {0}, float two = {2}, float tiny = {1e-5}, "
    "float[4] scale = {1, 2, 3, 4}, float[4] bias = {4, 3, 2, 1}";

TEST_CASE("each pass simplifies, and can be switched off") {
  check_rows(
      {
          {"fold-sizes", "int64[1] zero = {0}, int64[2] rest = {2, 2}",
           "s = Shape(x) rows = Gather(s, zero) t = Concat<axis = 0>(rows, rest) r = Reshape(x, t) y = Neg(r)",
           "Reshape Neg"},
          {"fold-constants", "float[4] w = {1, 4, 9, 16}", "r = Sqrt(w) s = Neg(r) y = Mul(x, s)", "Mul"},
          {"fold-constants", "int8[4] w = {1, 2, 3, 4}, float step = {0.5}",
           "r = DequantizeLinear(w, step) y = Mul(x, r)", "Mul"},
          {"drop-copies", "float one = {1}",
           "a = Identity(x) b = Cast<to = 1>(a) c = Concat<axis = 0>(b) d = Mul(c, one) y = Neg(d)", "Neg"},
          {"merge-repeats", "float p = {2}, float q = {2}", "a = Mul(x, p) b = Mul(x, q) y = Add(a, b)", "Mul Add"},
          {"remove-dead", "", "a = Exp(x) b = Log(a) y = Neg(x)", "Neg"},
          {"raise-composites", gelu_constants,
           "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", "Gelu"},
          {"raise-composites", gelu_constants,
           "h = Mul(x, half) p = Pow(x, three) q = Mul(p, cubic) r = Add(x, q) s = Mul(r, slope) t = Tanh(s) u = "
           "Add(t, one) "
           "y = Mul(h, u)",
           "Gelu"},
          {"raise-composites", norm_constants,
           "m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last) e = Add(v, tiny) r = Sqrt(e) "
           "q = Div(d, r) s = Mul(q, scale) y = Add(s, bias)",
           "LayerNormalization"},
          {"raise-composites", norm_constants,
           "p = Mul(x, x) v = ReduceMean(p, last) e = Add(v, tiny) r = Sqrt(e) i = Reciprocal(r) y = Mul(x, i)",
           "RMSNormalization"},
          {"raise-composites",
           "float root = {2}, float[1, 3] mask = {0, -1, -9}",
           "k = Transpose<perm = [0, 1, 3, 2]>(x) p = MatMul(x, k) s = Div(p, root) m = Add(s, mask) w = Softmax(m) "
           "y = MatMul(w, x)",
           "Attention",
           "float[n, 2, 3, 4]",
           {2, 2, 3, 4}},
          {"raise-composites",
           "float half = {0.5}",
           "s = Mul(x, half) k = Transpose<perm = [0, 1, 3, 2]>(s) p = MatMul(s, k) w = Softmax(p) y = MatMul(w, s)",
           "Mul Attention",
           "float[n, 2, 3, 4]",
           {2, 2, 3, 4}},
          {"raise-composites",
           "int64[1] axis = {2}, int64[5] copies = {1, 1, 2, 1, 1}, int64[4] merged = {2, 4, 3, 4}",
           "n = Neg(x) q = Concat<axis = 1>(x, n) k1 = Unsqueeze(x, axis) k2 = Expand(k1, copies) k3 = Reshape(k2, "
           "merged) "
           "v1 = Unsqueeze(n, axis) v2 = Expand(v1, copies) v3 = Reshape(v2, merged) "
           "k = Transpose<perm = [0, 1, 3, 2]>(k3) p = MatMul(q, k) w = Softmax(p) y = MatMul(w, v3)",
           "Neg Concat Attention",
           "float[2, 2, 3, 4]",
           {2, 2, 3, 4}},
      },
      true);
}

TEST_CASE("a formula that only looks like a composite stays as it is") {
  check_rows(
      {
          {"raise-composites", gelu_constants,
           "a = Div(x, three) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", "Div Erf Add Mul Mul"},
          {"raise-composites", gelu_constants,
           "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) e = Mul(d, half) y = Sub(e, a)",
           "Div Erf Add Mul Mul Sub"},
          {"raise-composites", norm_constants,
           "p = Mul(x, x) v = ReduceMean(p, first) e = Add(v, tiny) r = Sqrt(e) y = Div(x, r)",
           "Mul ReduceMean Add Sqrt Div"},
          {"raise-composites", "int64[1] last = {-1}, float[1, 1, 1, 1] two = {2}, float tiny = {1e-5}",
           "p = Pow(x, two) v = ReduceMean(p, last) e = Add(v, tiny) r = Sqrt(e) y = Div(x, r)",
           "Pow ReduceMean Add Sqrt Div"},
          {"raise-composites",
           "float big = {1e8}, float back = {-1e8}, float root = {1.4142135}, float one = {1}, float half = {0.5}",
           "up = Add(x, big) coarse = Add(up, back) a = Div(coarse, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = "
           "Mul(d, half)",
           "Add Add Div Erf Add Mul Mul"},
          {"raise-composites", "float root = {1.414}, float one = {1}, float half = {0.5}",
           "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", "Div Erf Add Mul Mul"},
          {"raise-composites",
           "int64[2] apart = {2, 0}, float tiny = {1e-5}",
           "p = Mul(x, x) v = ReduceMean(p, apart) e = Add(v, tiny) r = Sqrt(e) y = Div(x, r)",
           "Mul ReduceMean Add Sqrt Div",
           "float[2, 2, 3, 4]",
           {2, 2, 3, 4}},
          // The operator would pad this mask, where Add broadcasts it.
          {"raise-composites",
           "float[3, 1] mask = {0, -1, -9}",
           "p = MatMul(x, x) m = Add(p, mask) w = Softmax(m) y = MatMul(w, x)",
           "MatMul Add Softmax MatMul",
           "float[n, 2, 3, 3]",
           {2, 2, 3, 3}},
          {"raise-composites",
           "",
           "p = MatMul(x, x) m = Add(p, p) w = Softmax(m) y = MatMul(w, x)",
           "MatMul Add Softmax MatMul",
           "float[n, 2, 3, 3]",
           {2, 2, 3, 3}},
          {"merge-repeats", "", "a = LeakyRelu<alpha = 0.1>(x) b = LeakyRelu<alpha = 0.2>(x) y = Add(a, b)",
           "LeakyRelu LeakyRelu Add"},
          {"merge-repeats", "", "a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b)",
           "RandomUniformLike RandomUniformLike Sub"},
      },
      false);
}

TEST_CASE("folding stops at the byte limit") {
  const char* model =
      "g (float[1] x) => (float[] y) <int64[1] size = {1000}> { c = ConstantOfShape(size) y = Add(x, c) }";
  Config config = config_for();
  CHECK(steps_of(load(model, config), {tensor("float[1] {1}")}) == "Add");
  config.limits.folded_bytes = 1000;
  CHECK(steps_of(load(model, config), {tensor("float[1] {1}")}) == "ConstantOfShape Add");
}

TEST_CASE("a constant node that fails is reported by the run, and the others still fold") {
  const Program program = load(R"(g (int32[1] x) => (int32[] y) <int32[100] big = {)" + [] {
    std::string zeros = "0";
    for (int index = 1; index < 100; ++index) {
      zeros += ", 0";
    }
    return zeros;
  }() + R"(}> { a = Neg(big) [bad] b = Div(big, a) y = Add(x, b) })");
  CHECK(steps_of(program, {tensor("int32[1] {1}")}) == "Div Add");
  CHECK_ERROR("node \"bad\" (Div)", run(program, {tensor("int32[1] {1}")}));
}

TEST_CASE("a removed node keeps its conditions") {
  const Program program = load("g (float[n] x, float[3] w) => (float[] y) { [unused] p = MatMul(x, w) y = Neg(x) }");
  CHECK_ERROR("node \"unused\" (MatMul)", run(program, {tensor("float[2] {1}"), tensor("float[3] {1}")}));
}

TEST_CASE("a size that depends on data keeps the node that gives it") {
  check_runs({{"found = NonZero(x) y = Shape(found)", {"float[4] {1, 0, 2, 3}"}, {"int64[2] {1, 3}"}}});
}

TEST_CASE("an unknown pass gets the nearest name") {
  CHECK_ERROR(R"(no pass is named "fold-constant"; did you mean "fold-constants"?)", Runtime(without("fold-constant")));
}

}  // namespace
}  // namespace tenon::testing
