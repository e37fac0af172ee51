// A plan with one Context's memory. Running it again walks no graph and allocates nothing.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/execute/device_constants.hpp"
#include "core/execute/kernel_call.hpp"
#include "core/execute/recordings.hpp"

namespace tenon {

/// The values of a graph that is running, by id.
struct Slots {
  std::vector<Value> values;
  /// The caller's own tensor for a result, or null.
  std::vector<const Tensor*> destinations;
  /// For a result, a donated input whose memory it may take if the kernel can work in place; else no_value.
  std::vector<ValueId> donors;
};

class BoundPlan {
 public:
  const Plan* plan() const { return plan_.get(); }
  /// Touches no device, so a plan can be made where there is none.
  void bind(std::shared_ptr<const Plan> plan, const Workspace& workspace);
  /// After the plan has been refitted. Recordings stay, unless its steps were rearranged.
  void refresh(bool is_rearranged, const Workspace& workspace);

  /// Reads the incoming values from the slots and leaves the outgoing ones there.
  void run(const Schedule& schedule, std::size_t segment, Workspace& workspace, DeviceConstants& constants,
           Slots& slots);

 private:
  bool may_take_over(const MemoryBlock& block, ValueId donor, const Slots& slots) const;
  const Storage& outgoing_storage(const MemoryBlock& block, const Schedule& schedule, Workspace& workspace,
                                  Slots& slots) const;
  void locate_constants(Workspace& workspace, DeviceConstants& constants);
  void locate_blocks(const Schedule& schedule, Workspace& workspace, Slots& slots);
  void forget_recordings(const Workspace& workspace);
  void point_tensors();
  void run_steps(std::size_t first, std::size_t end, KernelCall& call);
  void run_step(const Step& step, KernelCall& call);
  void run_kernel(const Step& step, KernelCall& call);
  void run_captured(std::size_t capture, KernelCall& call);
  /// Returns why the steps cannot be recorded, or nothing if they have been. Either way they have not run.
  std::optional<Error> record(Capture capture, KernelCall& call, Stream::Recording& recording);
  void run_observed(KernelCall& call, std::size_t segment);
  [[noreturn]] void report(const Step& step, const Schedule& schedule, const Error& fault) const;

  std::shared_ptr<const Plan> plan_;
  std::vector<BlockAddress> bases_;
  bool has_moved_ = true;
  std::vector<tenon_tensor> tensors_;
  std::vector<const tenon_tensor*> operands_;
  /// By capture, once it has run.
  std::vector<Recordings> recordings_;
  ErrorSink error_;
};

}  // namespace tenon
