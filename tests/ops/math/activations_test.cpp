// Activation functions, against PyTorch's values.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("activations have their values, and do not overflow on the way") {
  const char* x = "float[5] {-1000, -1, 0.5, 1000, nan}";
  check_runs({
      {"y = Relu(x)", {x}, {"float[5] {0, 0, 0.5, 1000, nan}"}},
      {"y = Sigmoid(x)", {x}, {"float[5] {0, 0.26894142, 0.62245933, 1, nan}"}},
      {"y = LeakyRelu<alpha = 0.5>(x)", {x}, {"float[5] {-500, -0.5, 0.5, 1000, nan}"}},
      {"y = Elu(x)", {x}, {"float[5] {-1, -0.63212056, 0.5, 1000, nan}"}},
      {"y = Celu<alpha = 2.0>(x)", {x}, {"float[5] {-2, -0.78693868, 0.5, 1000, nan}"}},
      {"y = Selu(x)", {x}, {"float[5] {-1.7580993, -1.1113307, 0.52535049, 1050.701, nan}"}},
      {"y = HardSigmoid(x)", {x}, {"float[5] {0, 0.3, 0.6, 1, nan}"}},
      {"y = HardSwish(x)", {x}, {"float[5] {0, -0.33333333, 0.29166667, 1000, nan}"}},
      {"y = Softplus(x)", {x}, {"float[5] {0, 0.31326169, 0.97407698, 1000, nan}"}},
      {"y = Softsign(x)", {x}, {"float[5] {-0.999001, -0.5, 0.33333333, 0.999001, nan}"}},
      {"y = Mish(x)", {x}, {"float[5] {0, -0.30340146, 0.37524521, 1000, nan}"}},
      {"y = Swish(x)", {x}, {"float[5] {0, -0.26894142, 0.31122967, 1000, nan}"}},
      {"y = Gelu(x)", {x}, {"float[5] {0, -0.15865525, 0.34573123, 1000, nan}"}},
      {R"(y = Gelu<approximate = "tanh">(x))", {x}, {"float[5] {0, -0.15880801, 0.34571401, 1000, nan}"}},
      {"y = ThresholdedRelu<alpha = 0.5>(x)", {x}, {"float[5] {0, 0, 0, 1000, 0}"}},
      {"y = Shrink<bias = 1.0, lambd = 1.5>(x)", {"int8[3] {-2, 1, 2}"}, {"int8[3] {-1, 0, 1}"}},
  });
}

TEST_CASE("Clip takes either bound, from inputs or from old attributes") {
  check_runs({
      {R"(y = Clip(x, "", high))", {"float[3] {-inf, 3, nan}", "float {1}"}, {"float[3] {-inf, 1, nan}"}},
      {"y = Clip(x, low)", {"int8[2] {-128, 127}", "int8 {0}"}, {"int8[2] {0, 127}"}},
      {"y = Clip(x, low, high)", {"int64[2] {0, 9}", "int64 {5}", "int64 {2}"}, {"int64[2] {2, 2}"}},
      {"y = Clip<max = 1.0>(x)", {"double[2] {-5, 5}"}, {"double[2] {-5, 1}"}, 6},
  });
  check_faults({{"y = Clip(x, low)", {"float[2]", "float[2]"}, "min must hold one element, got 2"}});
}

TEST_CASE("PRelu's slopes follow the last axis, but the channels before opset 7") {
  check_runs({
      {"y = PRelu(x, slope)", {"float[1, 2, 2] {-1}", "float[2] {1, 2}"}, {"float[1, 2, 2] {-1, -2, -1, -2}"}},
      {"y = PRelu(x, slope)", {"float[1, 2, 2] {-1}", "float[2] {1, 2}"}, {"float[1, 2, 2] {-1, -1, -2, -2}"}, 6},
  });
  check_faults({{"y = PRelu(x, slope)", {"float[1]", "float[2]"}, "slope has size 2, which does not broadcast to 1"}});
}

}  // namespace
}  // namespace tenon::testing
