// Cuts a region out of a typed graph, and writes it as an ONNX model for a compiler.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/onnx/export.hpp"

namespace tenon {

/// Of the values that a region reads, those that it must be given: the rest are constants, or follow from their sizes.
std::vector<ValueId> region_inputs(const Graph& whole, std::span<const ValueId> read);

/// A typed graph of these members alone, with values of its own.
Graph cut_out(const Graph& whole, std::span<const Node> members, std::span<const ValueId> inputs,
              std::span<const ValueId> outputs);

/// `shapes` has one for each of the region's values: its own, or the numbers that it has in one plan. The opset must be
/// able to hold every node. With no `data_file`, the weights are in the model.
ExportedModel export_region(const Graph& region, std::span<const Shape> shapes, std::int64_t opset,
                            const std::string& data_file);

}  // namespace tenon
