// Brings a plan up to new sizes where it lies, for a decoder whose every call is one token longer than the last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/plan/planner.hpp"
#include "core/plan/shape_table.hpp"

namespace tenon {

class ConcreteTypes;

/// One Context's own copy of a plan. A refit checks, prepares and resizes only what depends on the sizes that have
/// been seen to change. It leaves headroom in the arena, which is so laid out again only now and then.
class ElasticPlan {
 public:
  enum class Outcome : std::uint8_t {
    unfit,    ///< These sizes need other steps. The plan is spoilt, as it is after a fault.
    resized,  ///< The steps that do not vary are as they were, at the same offsets.
    rearranged,
  };

  ElasticPlan(const Schedule& schedule, const Segment& segment, const Plan& first);

  const std::shared_ptr<Plan>& plan() const { return plan_; }
  /// Whether the sizes that vary here are just those in which the bindings differ from another plan, and the rest are
  /// the same as here. Only after a refit.
  bool varies_like(const Plan& other, Bindings bindings) const;
  /// Does what plan_segment would, with the same faults.
  Outcome refit(const PlanRequest& request, std::span<std::int64_t> bindings);

 private:
  /// An operation that depends on a varying size, and the step of its kernel or view, if it has one.
  struct Dependent {
    PlannedOperation planned;
    std::size_t step = no_index;
    /// Once the step has a kernel that nothing shares: that, and the parts of its views that vary.
    std::shared_ptr<PreparedKernel> own;
    std::vector<TensorView*> tensor_views;
    std::vector<NodeView*> node_views;
  };

  bool takes(const PlanRequest& request) const;
  /// Returns whether a symbol has changed that never did before.
  bool note_changes(Bindings bindings);
  /// Also notes which of the symbols that it settles have changed.
  void apply_rule(const Node& node, ConcreteTypes& types);
  bool varies(ValueId value) const;
  void list_dependents();
  void list_tensors();
  /// These return false if the step needs another kernel, or its kernel makes other requests.
  bool prepare_again(Dependent& dependent, const ConcreteTypes& types, Bindings bindings);
  bool replace_kernel(const Dependent& dependent, const ConcreteTypes& types, Bindings bindings);
  bool make_own_kernel(Dependent& dependent, const ConcreteTypes& types, Offer offer);
  bool update_own_kernel(Dependent& dependent, const ConcreteTypes& types);
  /// Returns whether any capacity has changed.
  bool update_offer(Offer& offer, const Node& node) const;
  bool resize_tensors(const ConcreteTypes& types);
  /// Nothing if tensors that share a slot no longer have one size; otherwise whether any has outgrown its slot.
  std::optional<bool> resize_memory(const ConcreteTypes& types);

  const Schedule& schedule_;
  const Segment& segment_;
  std::shared_ptr<Plan> plan_;
  /// By symbol: whether it has ever changed, and whether it has since the last refit.
  std::vector<bool> is_varying_;
  std::vector<bool> has_changed_;
  /// By value.
  std::vector<Capacity> capacities_;
  ShapeTable shapes_;
  bool is_listed_ = false;

  /// What a refit looks at. Each check comes with the position that it is made before.
  std::vector<std::pair<std::size_t, const Check*>> checks_;
  std::vector<Dependent> dependents_;
  /// The varying ones and all that share an arena slot with one, in the order of their slots.
  std::vector<std::size_t> tensors_;
  std::vector<std::size_t> evaluated_blocks_;
};

}  // namespace tenon
