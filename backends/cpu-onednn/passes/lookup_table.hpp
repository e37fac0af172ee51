// A quantized value is one of 256, so any element-wise function of it alone is a table.
#pragma once

#include <optional>
#include <vector>

#include "int8/values.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

struct TableMatch {
  LookupTable table;
  std::vector<kit::Node> members;  ///< In running order, so the last gives the result.
};

/// The most element-wise nodes that compute one result from `value` and scalar constants, and whose other values
/// nothing else reads. Nothing if they only round and clamp, which is faster than a lookup.
std::optional<TableMatch> match_table(const kit::Graph& graph, kit::Tensor value, Quantization quantization);

}  // namespace tenon::cpu
