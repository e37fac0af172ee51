// The nodes that compute one operator's gradients (its vector-Jacobian product), for certain types of operands.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/eager/call.hpp"

namespace tenon {

struct BackwardRequest {
  const Device& device;
  const Definition& definition;
  const Attributes& attributes;
  std::int64_t opset = 0;
  /// By input.
  const std::vector<bool>& wanted;
};

/// The types of a plan's first values, which it is given: the call's inputs, its outputs, then their seeds. One is
/// empty where there is no array. An output that was not made is computed again if a gradient reads it.
using GivenTypes = std::vector<std::optional<ValueType>>;

/// Size arithmetic is folded, and nodes that no gradient needs are dropped.
struct BackwardPlan {
  std::vector<Node> nodes;
  std::vector<ConstantPtr> constants;  ///< By value, or null.
  std::vector<std::size_t> read_counts;
  /// By input; no_value stands for zeros.
  std::vector<ValueId> gradients;
  /// No other plan in the process has it.
  std::uint64_t serial = 0;
  /// By value, for those that are read and have no symbols.
  std::vector<std::optional<Integers>> shapes = {};

  bool reads_array(ValueId value) const { return read_counts[value] > 0 && !constants[value]; }
};

/// Each thread keeps its plans for the next call of the same types.
std::shared_ptr<const BackwardPlan> backward_plan_for(const BackwardRequest& call, const GivenTypes& types);

}  // namespace tenon
