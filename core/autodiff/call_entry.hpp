// A call of an operator on the tape. It keeps the elements of only those operands that its gradient reads.
#pragma once

#include "core/autodiff/backward_plan.hpp"
#include "core/autodiff/tape.hpp"

namespace tenon {

class CallEntry final : public TapeEntry {
 public:
  /// Before the call is made.
  explicit CallEntry(const Call& call);
  /// After it. These outputs may be more than the call asked for.
  void keep(std::span<const Array> inputs, std::span<const Output> outputs);

  std::vector<Array> propagate(const BackwardStep& step) const override;

 private:
  /// Sets the types and the plan for a pass that wants every tracked input, if those can be had with no wait.
  void plan_ahead(std::span<const Array> inputs, std::span<const Output> outputs);
  std::shared_ptr<const BackwardPlan> plan_for(const BackwardStep& step, std::span<const Array> given) const;
  std::vector<Array> given_arrays(const BackwardStep& step) const;
  bool gathers_sparse_rows() const;

  Device device_;  ///< It keeps the runtime, and so the definition, alive.
  const Definition& definition_;
  Attributes attributes_;
  std::int64_t opset_;
  /// The inputs and then the outputs. Without a plan, all are kept.
  std::vector<Array> kept_;
  GivenTypes types_;
  std::shared_ptr<const BackwardPlan> plan_;
};

}  // namespace tenon
