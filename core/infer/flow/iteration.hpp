// Inference of the two operators that carry values from one run of a body to the next.
#pragma once

#include <vector>

#include "core/infer/flow/boundary.hpp"

namespace tenon {

/// These give the types of all the results that the body provides, which may be more than the node takes.
std::vector<ValueType> infer_loop(Boundary& boundary, Rule& rule, Node& node);
std::vector<ValueType> infer_scan(Boundary& boundary, Rule& rule, Node& node);

/// For an output of a body that has a fault, and so can only be skipped: a tensor of the declared element
/// type. Throws the fault if the file declares none.
ValueType declared_result(const Subgraph& subgraph, std::size_t output);

}  // namespace tenon
