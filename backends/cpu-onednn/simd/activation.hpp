// A function of one float that a kernel applies to its results while they are in cache.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "simd/loops.hpp"
#include "tenon/kit/epilogue.hpp"

namespace tenon::cpu {

struct Activation {
  Loop loop = nullptr;
  float alpha = 0;
  float beta = 0;
  std::shared_ptr<const void> table = nullptr;  ///< The loop's second operand, if it has one.
  /// For a library that has its own activations. It is `none` for the loops that the kit has no name for.
  kit::Activation::Kind kind = kit::Activation::Kind::none;

  explicit operator bool() const { return loop != nullptr; }
  void apply(float* values, std::int64_t count) const { loop({{values, table.get()}, values, count, alpha, beta}); }
};

struct ActivationMatch {
  Activation activation;
  std::vector<kit::Node> members;  ///< In running order, so the last gives the result.
};

/// The loop for a step that is a function of one float: any such operator, a spelled-out Swish, or a Mul or a Div by
/// one constant. For any other step, the result tests as false.
Activation activation_for(const kit::EpilogueStep& step);

/// The step that alone reads `value`, if it has such a loop.
std::optional<ActivationMatch> match_activation(const kit::Graph& graph, kit::Tensor value);

}  // namespace tenon::cpu
