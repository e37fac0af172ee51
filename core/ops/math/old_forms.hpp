// Upgrades for what element-wise operators lost in opsets 6 and 7.
#pragma once

#include <cstdint>

#include "core/ops/definition.hpp"

namespace tenon::math {

/// Before opset 6, `consumed_inputs` was a hint about memory.
void drop_consumed_inputs(Builder& builder, Node& node);

/// Before opset 7, the second input was aligned with the first at `axis`, and only if `broadcast` was set.
void drop_broadcast_attributes(Builder& builder, Node& node);

/// Gives the second input trailing axes of size 1, so that its first axis meets this axis of the first input.
void align_second_input(Builder& builder, Node& node, std::int64_t axis);

}  // namespace tenon::math
