// The host's side of tenon_call: the services that a running kernel can ask for.
#pragma once

#include <span>

#include "core/execute/workspace.hpp"
#include "core/plan/schedule.hpp"
#include "tenon/abi/async.h"
#include "tenon/abi/strings.h"

namespace tenon {

/// The host's table for abi/strings.h.
const tenon_strings_api& strings_extension();

/// Gives a kernel the memory that it asks for as it runs, in the place of the Context. The conformance kit is one.
class MemoryProvider {
 public:
  virtual ~MemoryProvider() = default;
  virtual void size_output(std::size_t output, std::span<const std::int64_t> shape) = 0;
  virtual void* context_state(std::size_t bytes) = 0;
};

/// One serves all the steps of a run: the slots of tenon_call and `step` are set before each.
struct KernelCall : tenon_call {
  KernelCall(Workspace& owner, const Schedule& running, const Plan& current, std::span<tenon_tensor> bound,
             std::span<Value> values);

  /// Null for a call of any other kind.
  static const KernelCall* of(const tenon_call* call);

  Workspace& workspace;
  const Schedule& schedule;
  const Plan& plan;
  /// By the plan's tensor index.
  std::span<tenon_tensor> tensors;
  /// By value, for the outputs that a kernel sizes.
  std::span<Value> slots;
  const Step* step = nullptr;
  /// Set while an asynchronous kernel runs.
  tenon_completion* completion = nullptr;
  MemoryProvider* provider = nullptr;
};

}  // namespace tenon
