// Reads and checks the attributes of a Scan.
#include "core/ops/flow/scan_layout.hpp"

#include <utility>

#include "core/ops/definition.hpp"

namespace tenon {
namespace {

Integers one_for_each(const Node& node, std::string_view name, std::size_t count) {
  Integers values = node.attributes.has(name) ? node.attributes.integers(name) : Integers(count, 0);
  if (values.size() != count) {
    invalid("attribute {} must have {} values, got {}", name, count, values.size());
  }
  return values;
}

std::vector<ScanLayout::Walk> walks_of(const Node& node, std::string_view axes_name, std::string_view directions_name,
                                       std::size_t count) {
  const Integers axes = one_for_each(node, axes_name, count);
  const Integers directions = one_for_each(node, directions_name, count);
  std::vector<ScanLayout::Walk> walks;
  for (std::size_t index = 0; index < count; ++index) {
    if (directions[index] != 0 && directions[index] != 1) {
      invalid("attribute {} must hold 0 or 1, got {}", directions_name, directions[index]);
    }
    walks.push_back({axes[index], directions[index] == 1});
  }
  return walks;
}

}  // namespace

ScanLayout::ScanLayout(const Node& node) : is_batched(node.definition->since_version < 9) {
  const std::size_t operand_count = node.inputs.size() - node.captured_count - first_state();
  const std::int64_t scanned_count = node.attributes.integer("num_scan_inputs");
  if (scanned_count < 1 || std::cmp_greater(scanned_count, operand_count)) {
    invalid("num_scan_inputs must be from 1 to {}, got {}", operand_count, scanned_count);
  }
  state_count = operand_count - static_cast<std::size_t>(scanned_count);
  const std::size_t result_count = node.subgraphs.front().graph->outputs.size();
  if (result_count < state_count) {
    invalid("body must have at least {} outputs, got {}", state_count, result_count);
  }
  inputs = walks_of(node, "scan_input_axes", is_batched ? "directions" : "scan_input_directions",
                    operand_count - state_count);
  outputs = walks_of(node, "scan_output_axes", "scan_output_directions", result_count - state_count);
}

}  // namespace tenon
