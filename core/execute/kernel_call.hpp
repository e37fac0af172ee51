// The host's side of tenon_call: what a running kernel is given, and the services that it can ask for.
#pragma once

#include <span>

#include "core/execute/workspace.hpp"
#include "core/plan/schedule.hpp"
#include "tenon/abi/append.h"
#include "tenon/abi/async.h"
#include "tenon/abi/strings.h"

namespace tenon {

/// The host's tables for abi/append.h and abi/strings.h.
const tenon_append_api& append_extension();
const tenon_strings_api& strings_extension();

/// A planned tensor as kernels see it, given where its block of memory starts.
tenon_tensor abi_view(const PlannedTensor& tensor, void* data = nullptr, tenon_buffer* buffer = nullptr);

/// Sets every slot of a call for a step's kernel, but the stream. `operands` are the inputs and then the outputs.
inline void point_call_at(tenon_call& call, const Step& step, const tenon_tensor* const* operands,
                          const tenon_tensor* scratch) {
  const PreparedKernel& prepared = *step.kernel;
  call.node = prepared.node;
  call.inputs = operands;
  call.outputs = operands + step.input_count;
  call.scratch = scratch;
  call.backend = prepared.backend;
  call.state = prepared.created().state();
  call.prepared = prepared.prepared();
  call.device = prepared.device;
}

/// A call with no workspace behind it: for a layout's converter, and for a pure kernel that runs by itself.
struct BareCall : tenon_call {
  BareCall();

  /// It lasts for this call alone.
  mutable std::vector<std::byte> context_state;
};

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
