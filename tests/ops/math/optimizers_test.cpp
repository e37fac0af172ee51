// One step of each optimiser, worked out from its formula.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("optimisers update weights and state") {
  check_runs({
      {"w, h2 = ai.onnx.preview.training.Adagrad<decay_factor = 1.0, epsilon = 0.0>(r, t, x, g, h)",
       {"float {1}", "int64 {1}", "float[1] {1}", "float[1] {3}", "float[1] {16}"},
       {"float[1] {0.7}", "float[1] {25}"}},
      {"w, v2, h2 = ai.onnx.preview.training.Adam<alpha = 0.5, beta = 0.75, epsilon = 0.0>(r, t, x, g, v, h)",
       {"double {0.25}", "int64 {1}", "float[1] {1}", "float[1] {4}", "float[1] {0}", "float[1] {0}"},
       {"float[1] {0.75}", "float[1] {2}", "float[1] {4}"}},
      {R"(w, v2 = ai.onnx.preview.training.Momentum<alpha = 0.5, beta = 0.25, mode = "nesterov", norm_coefficient = 1.0>(r, t, x, g, v))",
       {"float {1}", "int64 {3}", "float[1] {1}", "float[1] {3}", "float[1] {2}"},
       {"float[1] {-4}", "float[1] {2}"}},
  });
  check_faults({{"w, h2 = ai.onnx.preview.training.Adagrad(r, t, x, g)",
                 {"float", "int64", "float[1]", "float[1]"},
                 "each weight needs 3 inputs"}});
}

}  // namespace
}  // namespace tenon::testing
