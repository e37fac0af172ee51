// A function of one float that a kernel applies to its results while they are in cache.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "elementwise/loops.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

struct Activation {
  Loop loop = nullptr;
  float alpha = 0;
  float beta = 0;
  std::shared_ptr<const void> table = nullptr;  ///< The loop's second operand, if it has one.

  explicit operator bool() const { return loop != nullptr; }
  void apply(float* values, std::int64_t count) const { loop({{values, table.get()}, values, count, alpha, beta}); }
};

struct ActivationMatch {
  Activation activation;
  std::vector<kit::Node> members;  ///< In running order, so the last gives the result.
};

/// The activation that alone reads `value`: one operator, or x * sigmoid(x) or x * sigmoid(c * x) spelled out.
std::optional<ActivationMatch> match_activation(const kit::Graph& graph, kit::Tensor value);

}  // namespace tenon::cpu
