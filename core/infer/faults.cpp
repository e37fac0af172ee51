#include "core/infer/faults.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/ops/definition.hpp"

namespace tenon {
namespace {

/// A node with many operands shows only the first.
constexpr std::size_t most_operands_shown = 8;
constexpr std::size_t longest_formula = 80;

/// The type with concrete sizes. A size that cannot be evaluated, since it rests on the broken check, stays.
ValueType evaluated(ValueType type, Bindings bindings) {
  for (Dim& size : type.shape ? std::span<Dim>(*type.shape) : std::span<Dim>()) {
    bool is_bound = true;
    size.for_each_symbol([&](const Symbol& symbol) { is_bound = is_bound && bindings[symbol.id] >= 0; });
    try {
      size = is_bound ? Dim(size.evaluate(bindings)) : size;
    } catch (const Error&) {
      continue;
    }
  }
  return type;
}

/// The condition as a range of its one symbol, if it is exactly that.
std::optional<std::string> as_range(const Condition& condition) {
  const std::vector<Deduction> deductions = deduce(condition);
  if (deductions.empty()) {
    return std::nullopt;
  }
  const auto narrowed = [&](const Symbol& symbol) -> std::optional<Dim> {
    for (const Deduction& deduction : deductions) {
      if (deduction.symbol.id == symbol.id && deduction.range.low <= deduction.range.high) {
        return deduction.value ? *deduction.value : Dim(Symbol{symbol.id, symbol.name, deduction.range});
      }
    }
    return std::nullopt;
  };
  if (!proves(condition.substitute(narrowed))) {
    return std::nullopt;
  }
  std::vector<std::string> parts;
  for (const auto& [symbol, range, value] : deductions) {
    const bool has_low = range.low > symbol.range.low;
    const bool has_high = range.high < symbol.range.high;
    if (value || range.low == range.high) {
      parts.push_back(fmt::format("{} == {}", symbol.name, value.value_or(range.low)));
    } else if (has_low && has_high) {
      parts.push_back(fmt::format("{} <= {} <= {}", range.low, symbol.name, range.high));
    } else if (has_low || has_high) {
      parts.push_back(fmt::format("{} {} {}", symbol.name, has_low ? ">=" : "<=", has_low ? range.low : range.high));
    }
  }
  return parts.empty() ? std::nullopt : std::optional(fmt::to_string(fmt::join(parts, " and ")));
}

/// The inputs that have one size on one axis.
struct SizeSource {
  std::int64_t size;
  std::size_t axis;
  std::vector<std::string> inputs;
};

void add_sources(const InputDimension& dimension, std::int64_t size, std::vector<SizeSource>& sources) {
  for (const InputDimension::Axis& place : dimension.axes) {
    auto source = std::ranges::find_if(
        sources, [&](const SizeSource& known) { return known.size == size && known.axis == place.axis; });
    if (source == sources.end()) {
      source = sources.insert(source, {size, place.axis, {}});
    }
    source->inputs.push_back(fmt::format("\"{}\"", printable(place.input)));
  }
}

/// As in `inputs "ids" and "mask" have size 600 on axis 1`.
std::string in_words(const SizeSource& source) {
  constexpr std::size_t most_named = 3;
  const std::span<const std::string> inputs = source.inputs;
  if (inputs.size() == 1) {
    return fmt::format("input {} has size {} on axis {}", inputs.front(), source.size, source.axis);
  }
  const std::size_t listed = std::min(inputs.size(), most_named) - 1;
  const std::string last = inputs.size() > most_named ? fmt::format("{} more", inputs.size() - listed) : inputs.back();
  return fmt::format("inputs {} and {} have size {} on axis {}", fmt::join(inputs.first(listed), ", "), last,
                     source.size, source.axis);
}

}  // namespace

Site site_of(const Graph& graph, const Node& node, std::span<const ValueType* const> inputs) {
  Site site{heading(graph, node), {}};
  for (std::size_t position = 0; position < inputs.size() - node.captured_count; ++position) {
    if (inputs[position] == nullptr || site.operands.size() == most_operands_shown) {
      continue;
    }
    const Operand* operand = node.definition != nullptr ? node.definition->signature.input(position) : nullptr;
    ValueType type = *inputs[position];
    type.constant = nullptr;
    type.contents.reset();
    site.operands.push_back({operand != nullptr ? operand->name : fmt::format("input {}", position), std::move(type)});
  }
  return site;
}

Site site_of(const Graph& graph, const Node& node) { return site_of(graph, node, input_types(graph, node)); }

std::vector<const ValueType*> input_types(const Graph& graph, const Node& node) {
  std::vector<const ValueType*> types;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    types.push_back(input == no_value ? nullptr : &graph.type(input));
  }
  return types;
}

Error fault_at(const Site& site, const Error& reason) {
  std::string text = fmt::format("{}: {}", site.heading, reason.what());
  std::string_view separator = "\n  ";
  for (const auto& [role, type] : site.operands) {
    text += fmt::format("{}{} {}", separator, role, type.to_string());
    separator = ", ";
  }
  return {reason.status(), text};
}

Error broken(const Check& check, Bindings bindings) {
  Site site = *check.site;
  for (Site::Operand& operand : site.operands) {
    operand.type = evaluated(std::move(operand.type), bindings);
  }
  std::map<std::uint32_t, std::string> names;
  check.requirement.condition.for_each_symbol([&](const Symbol& symbol) { names[symbol.id] = symbol.name; });
  std::vector<SizeSource> sources;
  std::vector<std::string> values;
  bool has_alias = false;
  for (const auto& [id, name] : names) {
    values.push_back(fmt::format("{} is {}", name, bindings[id]));
    if (site.input_dimensions && id < site.input_dimensions->size()) {
      add_sources((*site.input_dimensions)[id], bindings[id], sources);
      has_alias = has_alias || (*site.input_dimensions)[id].is_alias;
    }
  }
  std::string text = fault_at(site, {Status::invalid, check.requirement.message(bindings)}).what();
  for (const SizeSource& source : sources) {
    text += "\n  " + in_words(source);
  }
  // A formula helps only if it can be read at a glance, in names that the reader knows.
  if (const std::string formula = simplest_terms(check.requirement.condition);
      formula.size() <= longest_formula && !has_alias) {
    text +=
        fmt::format("\n  the model needs {}{}{}", formula, values.empty() ? "" : ", but ", fmt::join(values, " and "));
  }
  return {Status::invalid, text};
}

std::string simplest_terms(const Condition& condition) { return as_range(condition).value_or(condition.to_string()); }

void CheckList::add(Check check) {
  if (seen_.insert(check.requirement.condition).second) {
    checks_.push_back(std::move(check));
  }
}

}  // namespace tenon
