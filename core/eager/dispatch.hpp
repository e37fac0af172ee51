// Settles a call on the caller's thread, by compiling it as a graph of one node.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/eager/call.hpp"
#include "core/eager/direct_call.hpp"
#include "core/eager/routine.hpp"

namespace tenon {

/// A call before it is compiled: one node, or the nodes of a gradient.
struct CallGraph {
  /// Not yet typed. It has an input for each of the call's, and an output for each that is not skipped.
  Graph graph;
  std::vector<ValueType> input_types;
  /// By output of the call.
  std::vector<bool> is_skipped;
  Place place = nullptr;
  /// Monitors show the call as one step of this name.
  std::string label;
};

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
  /// Set if a kernel might pack its second input, were that a constant.
  std::shared_ptr<const CallGraph> with_weights;
};

/// `constants` has, for each input, its elements if the graph is to hold them. It may be empty.
Dispatch compile_call(const Call& call, std::span<const ConstantPtr> constants);
Dispatch compile_graph(const std::shared_ptr<const Platform>& platform, const CallGraph& call);

/// A call whose dispatch is known.
struct DispatchedCall {
  const std::shared_ptr<Session>& session;
  const std::shared_ptr<const Dispatch>& dispatch;
  std::span<const Array> inputs;
  std::span<Output> outputs;
  std::shared_ptr<KeptState> state = nullptr;
  std::optional<std::uint64_t> draw = std::nullopt;
};

/// Chooses the cheapest way to give the outputs their elements. One that is given must be dense, and of the right type.
void run_dispatch(const DispatchedCall& call);

}  // namespace tenon
