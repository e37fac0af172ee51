#include "core/onnx/schemas.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "core/ops/registry.hpp"

namespace tenon::onnx {
namespace {

struct Formal {
  enum class Option : std::uint8_t { required, optional, variadic };

  Option option;
  int variable;  ///< Operands with the same one have the same element type; -1 for none.
  DTypeSet types;
};

struct Schema {
  std::string_view op;
  std::int64_t since_version;
  bool is_deprecated;
  std::size_t first_formal;
  std::size_t input_count;
  std::size_t output_count;
  std::string_view attributes;  ///< Each has a space on both sides.
};

// Sorted by operator and version.
#include "core/onnx/schema_table.inc"

const Schema* find_schema(std::string_view op, std::int64_t opset) {
  const auto versions = std::ranges::equal_range(schema_table, op, {}, &Schema::op);
  const Schema* after = std::ranges::upper_bound(versions, opset, {}, &Schema::since_version);
  return after != versions.begin() && !(after - 1)->is_deprecated ? after - 1 : nullptr;
}

std::optional<std::string> operand_fault(const Graph& graph, std::span<const ValueId> operands,
                                         std::span<const Formal> formals, std::string_view side,
                                         std::map<int, DType>& variables) {
  const bool is_variadic = !formals.empty() && formals.back().option == Formal::Option::variadic;
  if (operands.size() > formals.size() && !is_variadic) {
    return fmt::format("has no {} {}", side, operands.size() - 1);
  }
  for (std::size_t position = 0; position < std::max(operands.size(), formals.size()); ++position) {
    const Formal& formal = formals[std::min(position, formals.size() - 1)];
    if (position >= operands.size() || operands[position] == no_value) {
      if (formal.option != Formal::Option::optional) {
        return fmt::format("needs {} {}", side, position);
      }
      continue;
    }
    const DType dtype = graph.type(operands[position]).dtype;
    if (!formal.types.contains(dtype) ||
        (formal.variable >= 0 && variables.try_emplace(formal.variable, dtype).first->second != dtype)) {
      return fmt::format("cannot have {} as {} {}", name_of(dtype), side, position);
    }
  }
  return std::nullopt;
}

}  // namespace

std::int64_t newest_known_opset() { return std::min(newest_schema_opset, latest_opset); }

std::optional<std::string> schema_fault(const Graph& graph, const Node& node, std::int64_t opset) {
  const Schema* schema = find_schema(node.op, opset);
  if (schema == nullptr) {
    return fmt::format("opset {} has no {}", opset, node.op);
  }
  const std::span<const Formal> formals = std::span(formal_table).subspan(schema->first_formal);
  std::map<int, DType> variables;
  std::optional<std::string> fault =
      operand_fault(graph, node.inputs, formals.first(schema->input_count), "input", variables);
  if (!fault) {
    fault = operand_fault(graph, node.outputs, formals.subspan(schema->input_count, schema->output_count), "output",
                          variables);
  }
  for (const auto& [name, attribute] : node.attributes) {
    if (!fault && schema->attributes.find(" " + name + " ") == std::string_view::npos) {
      fault = "has no attribute " + name;
    }
  }
  return fault ? std::optional(fmt::format("{} of opset {} {}", node.op, opset, *fault)) : std::nullopt;
}

}  // namespace tenon::onnx
