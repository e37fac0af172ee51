// Plans a segment for one set of sizes: binds symbols, prepares kernels, and lays out memory.
#pragma once

#include <span>
#include <vector>

#include "core/plan/schedule.hpp"

namespace tenon {

/// A value as it enters a segment.
struct Arrival {
  Integers shape;
  Place place = nullptr;
  /// Set if a rule reads the elements.
  ConstantPtr elements;
  const tenon_layout* layout = nullptr;
  const Backend* layout_owner = nullptr;
  Capacity capacity;
};

struct PlanRequest {
  /// For each of the segment's incoming values.
  std::vector<Arrival> arrivals;
  /// For each of its outgoing values: whether it has to end in host memory.
  std::vector<bool> to_host;
  /// Whether they may stay in a backend's private layout.
  bool allows_private_layouts = false;
  /// By value: whether it is state that the Context carries. Null if none is.
  const std::vector<bool>* is_state = nullptr;
};

/// Reads the segment's symbols from `bindings` and writes those that it settles. Throws the fault of the
/// first check or rule that these sizes break.
Plan plan_segment(const Schedule& schedule, const Segment& segment, const PlanRequest& request,
                  std::span<std::int64_t> bindings);

/// Throws the fault of the first of these that does not hold.
void enforce(std::span<const Check* const> checks, Bindings bindings);

/// Gives numbers to the symbols that a value defines.
void bind_symbols(const GraphValue& value, std::span<const std::int64_t> actual_shape,
                  std::span<std::int64_t> bindings);

}  // namespace tenon
