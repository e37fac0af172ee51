// The kit's questions about nodes, for the passes that do not include them directly.
#pragma once

#include "tenon/kit/pattern.hpp"
#include "widened.hpp"

namespace tenon::cpu {

inline std::optional<float> scaling_of(kit::Node node, kit::Tensor value) {
  const std::optional<kit::Scaling> scaling = kit::match_scaling(node, value);
  return scaling ? std::optional(scaling->factor()) : std::nullopt;
}

}  // namespace tenon::cpu
