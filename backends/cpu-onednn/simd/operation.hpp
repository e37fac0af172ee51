// Finds the loop that computes an element-wise node.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "simd/loops.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::cpu {

/// Float16 operands count as float32: see layouts/widened.hpp.
struct Operation {
  Loop loop = nullptr;
  /// The loop reads this many of the node's first inputs; the others were constants, and are in `alpha` and `beta`.
  std::size_t arity = 1;
  float alpha = 0;
  float beta = 0;
  /// Whether the loop takes two arrays, and is applied to each further input in turn.
  bool folds = false;
};

/// The operators for which `find_operation` may have an answer.
std::span<const char* const> elementwise_operators();

std::optional<Operation> find_operation(kit::Node node);

}  // namespace tenon::cpu
