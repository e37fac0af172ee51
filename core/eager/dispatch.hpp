// Settles a call on the caller's thread, by compiling it as a graph of one node.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/eager/call.hpp"
#include "core/eager/direct_call.hpp"
#include "core/eager/routine.hpp"

namespace tenon {

/// A compiled call: its output types and its kernels. It follows from the operator, its attributes, the types of its
/// inputs and the device, so the DispatchCache keeps it for the next call that has the same.
struct Dispatch {
  std::shared_ptr<const Routine> routine;
  /// By output; null for one that is skipped.
  std::vector<ArrayTypePtr> types;
  /// By output, if all follow from sizes and constants; else empty.
  std::vector<ConstantPtr> constants;
  /// The input that the one output is a view of, or no_index.
  std::size_t viewed = no_index;
  /// Whether running it costs the caller less than waking a worker would.
  bool is_light = false;
  bool is_random = false;
  /// Whether the kernel may write straight over an array's elements. If it might fail halfway, it gets new memory.
  bool may_overwrite = false;
  std::unique_ptr<const DirectCall> direct;
  /// Why some of it runs on the host and not on its device; empty if none does.
  std::string fallback;
};

/// `constants` has, for each input, its elements if the graph is to hold them. It may be empty.
Dispatch compile_call(const Call& call, std::span<const ConstantPtr> constants);

}  // namespace tenon
