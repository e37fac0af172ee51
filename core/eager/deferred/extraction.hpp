// Cuts a model out of what a trace has recorded.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/ops/registry.hpp"

namespace tenon {

struct Boundaries {
  std::vector<std::pair<ValueId, DeclaredType>> inputs;
  std::vector<ValueId> outputs;
  /// Those of the inputs and the outputs, and any others that must be kept. A value has at most one.
  std::map<std::string, ValueId> names;
};

/// A graph like an imported one, of the nodes that the outputs follow from and those that have effects. Results of
/// nodes and weights of floats get names; a scalar or an integer constant does not, as it is no weight.
Graph extract_model(const Graph& recorded, const Boundaries& ends, const OpRegistry& registry);

}  // namespace tenon
