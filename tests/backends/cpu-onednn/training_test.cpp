// The forms of operators that training needs.
#include <fmt/format.h>

#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("a reduction takes any axes, of dense images and of those with their channels last") {
  for (const char* op : {"ReduceMean", "ReduceL2", "ReduceMax"}) {
    for (const char* axes : {"int64[3] {0, 2, 3}", "int64[2] {1, 3}"}) {
      check_against_reference({
          {fmt::format("y = {}(x, axes)", op), {"positive float[4, 3, 4, 6]", fmt::format("const {}", axes)}},
          {fmt::format("p = MaxPool<kernel_shape = [1, 1]>(x)  y = {}<keepdims = 0>(p, axes)", op),
           {"positive float[4, 3, 4, 6]", fmt::format("const {}", axes)}},
      });
    }
  }
}

TEST_CASE("BatchNormalization trains") {
  check_against_reference({{"y, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, variance)",
                            {"float[4, 3, 2, 5]", "float[3]", "float[3]", "float[3]", "positive float[3]"}}});
}

TEST_CASE("MaxPool gives the index of the first of the largest") {
  check_against_reference({
      {"y, i = MaxPool<kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]>(x)", {"float[2, 19, 5, 4]"}},
      {"y, i = MaxPool<kernel_shape = [2, 2, 2], dilations = [1, 2, 1], storage_order = 1>(x)",
       {"float16[2, 2, 3, 4, 5]"}},
      {"y, i = MaxPool<kernel_shape = [3]>(x)", {"float[1, 1, 8] {-inf, -inf, -inf, 2, 2, nan, nan, 3}"}},
  });
}

TEST_CASE("Dropout draws the mask that the reference draws") {
  check_against_reference(
      {{"y, mask = Dropout<seed = 3>(x, ratio, trains)", {"float[70, 70]", "float {0.25}", "bool {1}"}}});
}

TEST_CASE("recurrent layers take weights that are fed") {
  check_against_reference({
      {"y, h, c = LSTM<direction = \"bidirectional\">(x, w, r, b)",
       {"float[3, 2, 7]", "float[2, 76, 7]", "float[2, 76, 19]", "float[2, 152]"},
       std::nullopt,
       2e-4},
      {"y = GRU<linear_before_reset = 1>(x, w, r)",
       {"float[3, 2, 7]", "const float[1, 15, 7]", "float[1, 15, 5]"},
       std::nullopt,
       2e-4},
  });
}

}  // namespace
}  // namespace tenon::testing
