// Networks of the common kinds, as PyTorch exports them, stay on the device from their inputs to their outputs.
#include "tests/backends/cuda/planned_steps.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// Every value that the nodes read is a constant, but the first.
std::string plan_of(const std::string& nodes, const std::string& type, const char* input,
                    const std::vector<const char*>& constants) {
  std::vector<FreeValue> values{{type, {}}};
  for (const char* constant : constants) {
    values.push_back({"", tensor(constant)});
  }
  return planned_steps(compiling_runtime(config_for({"cuda"})).load_bytes(model_around(nodes, values)),
                       {tensor(input)});
}

TEST_CASE("an image classifier is converted once") {
  const char* nodes = R"(
    c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w, b)
    r = Clip(c, low, high)
    p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
    n = BatchNormalization(p, b, b, b, b)
    d = Conv<group = 8, pads = [1, 1, 1, 1]>(n, v, b)
    s = Add(d, p)
    t = Relu(s)
    g = GlobalAveragePool(t)
    f = Flatten(g)
    y = Gemm<transB = 1>(f, u))";
  CHECK(plan_of(nodes, "float[N, 3, 16, 16]", "float[2, 3, 16, 16] {1}",
                {"float[8, 3, 3, 3] {1}", "float[8] {1}", "float {0}", "float {6}", "float[8, 1, 3, 3] {1}",
                 "float[10, 8] {1}"}) ==
        "Copy Convert Conv+Clip MaxPool Add+Sqrt+Reciprocal+Mul Sub+Mul+Add Conv+Add+Relu GlobalAveragePool Gemm Copy "
        "Wait");
}

TEST_CASE("an encoder's attention is not split up by the fusion of matmuls") {
  const char* nodes = R"(
    tokens = Identity(x)
    e = Gather(table, tokens)
    p = MatMul(e, w)
    q = Add(p, b)
    h = Reshape(q, heads)
    query = Transpose<perm = [0, 2, 1, 3]>(h)
    key = Transpose<perm = [0, 2, 3, 1]>(h)
    s = MatMul(query, key)
    t = Mul(s, scale)
    a = Softmax(t)
    o = MatMul(a, query)
    m = Transpose<perm = [0, 2, 1, 3]>(o)
    j = Reshape(m, joined)
    k = MatMul(j, w)
    l = Add(k, b)
    r = Add(l, e)
    y = LayerNormalization(r, b, b))";
  CHECK(plan_of(nodes, "int64[N, L]", "int64[2, 5] {1}",
                {"float[9, 16] {1}", "float[16, 16] {1}", "float[16] {1}", "int64[4] {0, 0, 2, 8}", "float {0.5}",
                 "int64[3] {0, 0, 16}"}) ==
        "Copy Gather MatMul+Add Transpose ScaledDotProductAttention MatMul+Add+Add LayerNormalization Copy Wait");
}

}  // namespace
}  // namespace tenon::testing
