// A plan with one Context's memory. Running it again walks no graph and allocates nothing.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/execute/device_constants.hpp"
#include "core/execute/kernel_call.hpp"

namespace tenon {

/// A step that has just ended. `read` gives a dense host copy of one of its outputs.
struct FinishedStep {
  const Plan& plan;
  const Step& step;
  /// As its kernel was given it.
  const KernelCall& call;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  std::function<Value(std::size_t output)> read;
};

/// The values of a graph that is running, by id.
struct Slots {
  std::vector<Value> values;
  /// The caller's own tensor for a result, or null.
  std::vector<const Tensor*> destinations;
  /// For a result, an input whose memory it may take if the kernel can work in place; else no_value.
  std::vector<ValueId> donors;
};

class BoundPlan {
 public:
  const Plan* plan() const { return plan_.get(); }
  /// Touches no device, so a plan can be made where there is none.
  void bind(std::shared_ptr<const Plan> plan, const Workspace& workspace);

  /// Reads the incoming values from the slots and leaves the outgoing ones there. `observer` may be empty.
  void run(const Schedule& schedule, Workspace& workspace, DeviceConstants& constants, Slots& slots,
           const std::function<void(const FinishedStep&)>& observer);

 private:
  struct Base {
    void* data = nullptr;
    tenon_buffer* buffer = nullptr;
    std::uint64_t serial = 0;

    bool operator==(const Base&) const = default;
  };

  /// Where the regions on devices were in some run, and what was recorded for that.
  struct Arrangement {
    std::vector<std::uint64_t> serials;
    std::vector<Stream::Recording> recordings;
  };

  bool may_take_over(const Region& region, ValueId donor, const Slots& slots) const;
  const Storage& outgoing_storage(const Region& region, const Schedule& schedule, Workspace& workspace,
                                  Slots& slots) const;
  void locate_constants(Workspace& workspace, DeviceConstants& constants);
  void locate_regions(const Schedule& schedule, Workspace& workspace, Slots& slots);
  /// Puts the present one first, and returns whether it was seen before. Recording pays off only then.
  bool recall_arrangement(const Workspace& workspace);
  void forget_last_arrangement(const Workspace& workspace);
  void point_tensors();
  void run_steps(std::size_t first, std::size_t end, KernelCall& call);
  void run_step(const Step& step, KernelCall& call);
  void run_kernel(const Step& step, KernelCall& call);
  void run_captured(std::size_t capture, KernelCall& call);
  void run_observed(KernelCall& call, const std::function<void(const FinishedStep&)>& observer);
  [[noreturn]] void report(const Step& step, const Schedule& schedule, const Error& fault) const;

  std::shared_ptr<const Plan> plan_;
  std::vector<Base> bases_;
  bool has_moved_ = true;
  std::vector<tenon_tensor> tensors_;
  std::vector<const tenon_tensor*> operands_;
  std::list<Arrangement> arrangements_;  ///< The last used first.
  ErrorSink error_;
};

}  // namespace tenon
