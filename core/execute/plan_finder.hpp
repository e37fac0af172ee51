// Finds a Context the plan for a segment's sizes: the last one, a cached one, the last one refitted, or a new one.
#pragma once

#include <cstdint>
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
  void write_key(const SegmentEntry& entry, Workspace& workspace);
  void write_request(const SegmentEntry& entry);
  bool refit(const SegmentEntry& entry, const Workspace& workspace);

  BoundPlan bound_;
  /// That of the bound plan, and that of the run at hand.
  PlanKey bound_key_;
  PlanKey key_;
  PlanRequest request_;
  /// How many runs in a row have found no plan, each with larger sizes than the one before; negative if smaller.
  int trend_ = 0;
  /// Set while the bound plan is the Context's own.
  std::unique_ptr<ElasticPlan> elastic_;
};

}  // namespace tenon
