// Holds gradients against central differences in float64.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tenon/gradients.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

/// Checks `differentiate(program)` for every input and output in float64, and then, up to `order`, that Program's
/// gradients in turn.
void check_differences(const Program& program, const std::vector<Value>& inputs, int order = 2);

/// The same for the tape, at the first and second order, with an eager call for each node.
void check_tape(const Runtime& runtime, const Program& program, const std::vector<Value>& inputs);

struct GradientCase {
  std::string nodes;
  /// A shape such as "[2, 3]" is drawn from -1 to 1, and "+[2, 3]" from 0.5 to 2. Anything else is a tensor's text:
  /// a constant, or after "$" a value that is fed.
  std::vector<const char*> inputs;
  std::int64_t opset = newest_opset;
  bool needs_fixed_sizes = false;
  /// An eager call draws other numbers than the Program whose differences are taken.
  bool draws = false;
};

/// The first and second order against differences, with fixed sizes, with unknown ones and on the tape. Then the first
/// order in float32 on the CPU backend against that.
void check_gradients(const std::vector<GradientCase>& cases);

}  // namespace tenon::testing
