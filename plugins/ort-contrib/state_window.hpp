// The attributes with which a recurrent operator serves speculative decoding.
#pragma once

#include <cstdint>

#include "graph_building.hpp"

namespace tenon::ort_contrib {

/// With a window, a state has a leading axis, whose slots hold the states after each of the last tokens.
inline std::int64_t state_window(kit::Node node) {
  constexpr std::int64_t widest = 8;
  const std::int64_t window = node.integer("state_window");
  if (window < 0 || window > widest) {
    kit::invalid("state_window must be from 0 to ", widest, ", got ", window);
  }
  return window;
}

/// The state that a call starts from.
inline kit::Tensor latest_state(const kit::Builder& builder, kit::Tensor past, std::int64_t window) {
  if (!past || window == 0) {
    return past;
  }
  if (past.rank() > 0 && past.size(0) >= 0 && past.size(0) != window) {
    kit::invalid("past_state must have state_window = ", window, " slots, got ", past.size(0));
  }
  return builder.op("Gather", {past, builder.scalar(window - 1)});
}

inline void decline_state_updates(kit::Node node) {
  decline_flag(node, "state_update_capacity");
  if (node.output(2)) {
    kit::unsupported("the output state_update is not supported");
  }
}

}  // namespace tenon::ort_contrib
