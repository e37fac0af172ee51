// Shorthand for the tables of cases in this folder.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "tests/backends/cpu-onednn/comparison.hpp"

namespace tenon::testing {

using Steps = std::vector<std::string>;

/// A constant list such as "{1, 2}", as an operand.
inline std::string list(std::initializer_list<std::int64_t> values) {
  std::string text;
  for (const std::int64_t value : values) {
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  }
  return fmt::format("const int64[{}] {{{}}}", values.size(), text);
}

/// A case whose nodes read `image`, of shape [2, 12, 5, 7], from a convolution that leaves its channels last.
inline Comparison on_image(const std::string& nodes, std::vector<std::string> operands = {}) {
  operands.insert(operands.begin(), {"float[2, 4, 5, 7]", "const float[12, 4, 1, 1]"});
  return {"raw = Conv(pixels, filters) image = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(raw) " + nodes,
          std::move(operands)};
}

inline constexpr double half_tolerance = 4e-3;

}  // namespace tenon::testing
