// Constant weights in the formats that oneDNN's primitives choose.
#pragma once

#include <cstddef>
#include <functional>

#include "base/lazy.hpp"
#include "base/weight_memory.hpp"
#include "onednn/descriptors.hpp"

namespace tenon::cpu::onednn {

/// Copies elements to another format, and rounds them if it has another type.
void reorder(kit::Host host, const MemoryDesc& from, const void* source, const MemoryDesc& to, void* target);

/// Describes an operation whose weights have the given format.
using Describe = std::function<PrimitiveDesc(const MemoryDesc& weights)>;

/// oneDNN chooses a format for each set of sizes. This keeps the `usual` one, which it chose for typical sizes, unless
/// that would cost these sizes the implementation that they get with `any` format.
PrimitiveDesc describe_for_shared_weights(const Describe& describe, const MemoryDesc& any, const MemoryDesc& usual);

/// One copy of a node's weights for each format that was asked for. With `describe_for_shared_weights` that is nearly
/// always one.
class PackedWeights {
 public:
  /// `fill` writes the weights in this format, to zeroed memory, if they are not there yet. [any thread]
  const std::byte* in_format(const MemoryDesc& format, const std::function<void(std::byte* packed)>& fill) const;

 private:
  struct Copy {
    MemoryDesc format;
    WeightBuffer data;
    Lazy<Copy> next = {};
  };

  Lazy<Copy> first_;
};

}  // namespace tenon::cpu::onednn
