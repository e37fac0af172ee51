// The normalisations, the softmax family and the losses, on inputs whose statistics are round numbers.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("the softmax family spans one axis, or before opset 13 all the trailing ones") {
  const char* logarithms = "float[1, 2, 2] {0, 1.0986123, 0, 1.0986123}";
  check_runs({
      {"y = Softmax(x)", {logarithms}, {"float[1, 2, 2] {0.25, 0.75, 0.25, 0.75}"}},
      {"y = Softmax<axis = 1>(x)", {logarithms}, {"float[1, 2, 2] {0.5}"}},
      {"y = Softmax(x)", {logarithms}, {"float[1, 2, 2] {0.125, 0.375, 0.125, 0.375}"}, 11},
      {"y = Softmax(x)", {"float[3] {10000, 10000, -inf}"}, {"float[3] {0.5, 0.5, 0}"}},
      {"y = Softmax(x)", {"float[2, 0, 3] {}"}, {"float[2, 0, 3] {}"}, 11},
      {"y = LogSoftmax(x)", {"float[2] {0, -1000}"}, {"float[2] {0, -1000}"}},
      {"y = Hardmax(x)", {logarithms}, {"float[1, 2, 2] {0, 1, 0, 1}"}},
      {"y = Hardmax(x)", {logarithms}, {"float[1, 2, 2] {0, 1, 0, 0}"}, 11},
  });
}

TEST_CASE("normalisations") {
  const char* channels = "float[1, 2, 2] {1, 3, 10, 18}";
  const char* scale = "float[2] {2, 3}";
  const char* bias = "float[2] {10, 20}";
  check_runs({
      {"y, mean, inverse = LayerNormalization<epsilon = 0.0>(x, s, b)",
       {channels, scale, bias},
       {"float[1, 2, 2] {8, 23, 8, 23}", "float[1, 2, 1] {2, 14}", "float[1, 2, 1] {1, 0.25}"}},
      {"y = LayerNormalization<epsilon = 3.0>(x, s)", {"float[2] {1000000, 1000002}", scale}, {"float[2] {-1, 1.5}"}},
      {"y = RMSNormalization<epsilon = 0.0>(x, s)", {"float16[2] {1, 7}", scale}, {"float[2] {0.4, 4.2}"}},
      {"y = InstanceNormalization<epsilon = 0.0>(x, s, b)",
       {channels, scale, bias},
       {"float[1, 2, 2] {8, 12, 17, 23}"}},
      {"y = GroupNormalization<epsilon = 0.0, num_groups = 1>(x, s, b)",
       {"float[1, 2] {1, 3}", scale, bias},
       {"float[1, 2] {8, 23}"}},
      {"y = GroupNormalization<epsilon = 0.0, num_groups = 2>(x, s, b)",
       {"float[1, 4] {1, 3, 10, 18}", scale, bias},
       {"float[1, 4] {8, 12, 17, 23}"},
       18},
      {"y = MeanVarianceNormalization<axes = [-1]>(x)", {channels}, {"float[1, 2, 2] {-1, 1, -1, 1}"}},
      {"y = LpNormalization(x)", {"float[2, 2] {3, -4, 0, 0}"}, {"float[2, 2] {0.6, -0.8, 0, 0}"}},
      {"y = LpNormalization<p = 1>(x)", {"float[2] {1, -3}"}, {"float[2] {0.25, -0.75}"}},
      {"y = LRN<size = 2, alpha = 2.0, beta = 1.0, bias = 0.0>(x)",
       {"float[1, 2, 1] {1, 2}"},
       {"float[1, 2, 1] {0.2, 0.5}"}},
  });
}

TEST_CASE("BatchNormalization through the opsets") {
  const std::vector<const char*> inputs{"float[2, 2] {1, 10, 3, 18}", "float[2] {2, 3}", "float[2] {10, 20}",
                                        "float[2] {0, 2}", "float[2] {1, 4}"};
  const char* inferred = "float[2, 2] {12, 32, 16, 44}";
  const char* trained = "float[2, 2] {8, 17, 12, 23}";
  check_runs({
      {"y = BatchNormalization<epsilon = 0.0>(x, s, b, m, v)", inputs, {inferred}},
      {"y = BatchNormalization<epsilon = 0.0, is_test = 1, consumed_inputs = [0]>(x, s, b, m, v)",
       inputs,
       {inferred},
       1},
      {"y, a, c = BatchNormalization<epsilon = 0.0, momentum = 0.75, training_mode = 1>(x, s, b, m, v)",
       inputs,
       {trained, "float[2] {0.5, 5}", "float[2] {1, 7}"}},
      {"y, a, c, d, e = BatchNormalization<epsilon = 0.0, momentum = 0.75>(x, s, b, m, v)",
       inputs,
       {trained, "float[2] {0.5, 5}", "float[2] {1, 7}", "float[2] {2, 14}", "float[2] {1, 16}"},
       9},
      {"y = BatchNormalization<epsilon = 0.0, spatial = 0>(x, p, p, p, p)",
       {"float[1, 1, 2] {3, 5}", "float[1, 2] {1, 4}"},
       {"float[1, 1, 2] {3, 6}"},
       7},
  });
}

TEST_CASE("losses") {
  const char* scores = "float[3, 2] {-1, -2, -3, -4, -5, -inf}";
  const char* labels = "int64[3] {1, 0, 7}";
  check_runs({
      {R"(y = NegativeLogLikelihoodLoss<reduction = "none", ignore_index = 7>(x, t))",
       {scores, labels},
       {"float[3] {2, 3, 0}"}},
      {"y = NegativeLogLikelihoodLoss<ignore_index = 7>(x, t, w)",
       {scores, labels, "float[2] {1, 3}"},
       {"float {2.25}"}},
      {R"(y, p = SoftmaxCrossEntropyLoss<reduction = "sum">(x, t))",
       {"float[2, 2] {5}", "int32[2] {0, 1}"},
       {"float {1.3862944}", "float[2, 2] {-0.6931472}"}},
  });
  check_refusals({{"y = NegativeLogLikelihoodLoss(x, t)", {scores, labels}, "label 7 is out of range for 2 classes"}});
}

TEST_CASE("faulty normalisations are refused with the cause") {
  const char* image = "float[1, 3, 2] {0}";
  check_refusals({
      {"g (float[] x) => (y) { y = Softmax(x) }", {"float[2] {1}"}, "axis 1 is out of range for rank 1", 11},
      {"y = Softmax<axis = 3>(x)", {image}, "axis 3 is out of range for rank 3"},
      {"y = LayerNormalization(x, s)", {image, "float[3] {1}"}, "scale has size 3, which does not broadcast to 2"},
      {"y = LayerNormalization<stash_type = 7>(x, x)", {image}, "stash_type must name a floating-point type"},
      {"y = GroupNormalization<num_groups = 2>(x, p, p)",
       {image, "float[3] {1}"},
       "multiple of num_groups, got 3 and 2"},
      {"y = BatchNormalization(x, p, p, p, p)", {image, "float[2] {1}"}, "axis 0 of scale must have size 3, got 2"},
      {"y = LpNormalization<p = 3>(x)", {image}, "p must be 1 or 2, got 3"},
  });
}

}  // namespace
}  // namespace tenon::testing
