// The eager calls that take gradients back through one recorded call.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/eager/call.hpp"

namespace tenon {

struct BackwardCall {
  Device device;
  const Definition& definition;
  const Attributes& attributes;
  std::int64_t opset = 0;
  std::span<const Array> inputs;
  /// An output that was not kept is no array, and is computed again if a gradient reads it.
  std::span<const Array> outputs;
  std::span<const Array> seeds;
  const std::vector<bool>& wanted;
};

/// Queues the gradients of the wanted inputs; no array stands for zeros. The calls are worked out as a graph, with
/// size arithmetic folded and unneeded nodes dropped, and each thread keeps them for the next call of the same types.
std::vector<Array> call_backward(const BackwardCall& call);

/// The type without the elements. It waits only for a shape that depends on data.
ValueType type_of(const Array& array);

}  // namespace tenon
