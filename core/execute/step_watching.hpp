// Shows the steps of a running graph to monitors and profiles.
#pragma once

#include "core/execute/kernel_call.hpp"
#include "core/execute/watch.hpp"

namespace tenon {

inline bool is_observed(const Workspace& workspace) {
  return workspace.watch() != nullptr && !workspace.watch()->observers.empty();
}

/// Dense host copies of some of the operands of the step that `call` is at.
std::vector<Value> read_operands(std::span<const std::size_t> operands, const KernelCall& call);

/// For the step that `call` has just run. `inputs` are from before it did.
void show_step(const Watch& watch, const KernelCall& call, std::vector<Value> inputs,
               std::chrono::duration<double> time);
void show_core_operator(const Watch& watch, const Node& node, std::span<const Value> inputs,
                        std::span<const Value> outputs, std::chrono::duration<double> time, Workspace& workspace);

/// Of a tensor, or of the tensors of a sequence.
std::size_t bytes_in(const Value& value);

}  // namespace tenon
