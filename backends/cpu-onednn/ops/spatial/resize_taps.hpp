// Which inputs each output of a Resize reads along one axis, and with what weights.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/kit/kernel.hpp"

namespace tenon::cpu::spatial {

struct Tap {
  std::int64_t position;
  float weight;
};

/// The defaults describe an axis that the tensor lacks.
struct AxisTaps {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t per_output = 1;
  std::vector<Tap> taps{{0, 1.0F}};  ///< [output][per_output]
};

/// Why `resize_taps` does not cover the node's modes.
kit::Refusal refuse_resize_modes(kit::Node node);

/// Whether each output of the axis is the input at the same position.
bool keeps_axis(kit::Node node, std::int64_t axis);

AxisTaps resize_taps(kit::Node node, std::int64_t axis);

}  // namespace tenon::cpu::spatial
