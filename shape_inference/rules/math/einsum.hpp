// Einsum's equation, and its rule.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// An equation with a number for each letter and for each axis of the ellipsis. The output's axes are
/// labelled 0, 1, 2 and so on, and the labels that are summed over follow.
struct EinsumLabels {
  /// Throws if the equation is malformed, or does not suit inputs of these ranks.
  static EinsumLabels parse(std::string_view equation, std::span<const std::int64_t> ranks);

  std::vector<Integers> inputs;
  std::int64_t output_rank = 0;
  std::int64_t count = 0;
};

/// Resolves `labels` and `sizes`.
void einsum(Rule& rule);

}  // namespace tenon::rules
