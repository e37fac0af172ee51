// Makes the events that observers are shown.
#pragma once

#include <functional>

#include "core/execute/kernel_call.hpp"

namespace tenon {

inline bool is_observed(const Workspace& workspace, bool is_in_subgraph = false) {
  return workspace.watch() != nullptr && workspace.watch()->observes(is_in_subgraph);
}

/// Has `run` do the step that `call` is at, waits for its device, and shows it to the workspace's observers.
void run_and_show_step(const KernelCall& call, std::size_t segment, const std::function<void()>& run);
/// For an operator that the core has just run.
void show_core_operator(const Schedule& schedule, std::size_t segment, std::span<const Value> inputs,
                        std::span<const Value> outputs, Clock::time_point start, Workspace& workspace);

}  // namespace tenon
