// A model's weights: the named constants of floats in its main graph.
#pragma once

#include <span>
#include <string>

#include "core/graph/graph.hpp"

namespace tenon {

/// Makes weights into inputs, after the graph's own, whose defaults they are. One that is an input already stays as it
/// is.
void expose_weights(Graph& graph, std::span<const std::string> names);

}  // namespace tenon
