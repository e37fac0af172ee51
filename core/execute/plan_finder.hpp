// Finds a Context the plan for a segment's sizes: one that it has bound, a cached one, a refitted one, or a new one.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/execute/bound_plan.hpp"
#include "core/plan/refit.hpp"

namespace tenon {

/// A run as it reaches a segment.
struct SegmentEntry {
  const Schedule& schedule;
  const Segment& segment;
  /// By value. What a rule reads is moved to the host.
  std::span<Value> values;
  const std::vector<bool>& to_host;
  const std::vector<bool>& is_state;
  std::span<std::int64_t> bindings;
  bool allows_private_layouts = false;
};

class PlanFinder {
 public:
  BoundPlan& find(const SegmentEntry& entry, Workspace& workspace);

 private:
  struct Binding {
    /// Empty after a fault, and then the plan is used for nothing.
    PlanKey key;
    BoundPlan bound;
    /// Set if the plan is the Context's own.
    std::unique_ptr<ElasticPlan> elastic;
  };

  /// Puts first a binding for a new plan: the last one if there is no point in keeping that, else a new or the oldest.
  Binding& make_room(const Workspace& workspace);
  /// Puts first the binding of a plan to refit, in place of the last one.
  void make_elastic(const SegmentEntry& entry, const Workspace& workspace);
  void write_key(const SegmentEntry& entry, Workspace& workspace);
  void write_request(const SegmentEntry& entry);
  bool refit(const SegmentEntry& entry, const Workspace& workspace);

  /// The last used first. Earlier ones are kept for what devices have recorded of them, and at most one is elastic.
  std::list<Binding> bindings_;
  /// That of the run at hand.
  PlanKey key_;
  PlanRequest request_;
  /// How many runs in a row have found no plan, each with larger sizes than the one before; negative if smaller.
  int trend_ = 0;
  /// How many runs in a row have had the sizes of the one before.
  std::uint64_t repeats_ = 0;
};

}  // namespace tenon
