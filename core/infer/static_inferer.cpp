#include "core/infer/static_inferer.hpp"

#include <algorithm>
#include <utility>

#include "core/infer/annotations.hpp"
#include "core/infer/input_types.hpp"
#include "core/infer/node_inferer.hpp"

namespace tenon {
namespace {

/// Each round may teach the inputs something, which the next one uses. Most models settle in two.
constexpr int most_rounds = 3;
/// An input's size is worth replacing only by an expression that a person can read.
constexpr std::size_t largest_replacement = 8;

bool is_about_inputs(const Condition& condition, const SymbolTable& symbols) {
  bool only_inputs = true;
  condition.for_each_symbol([&](const Symbol& symbol) { only_inputs = only_inputs && symbols.is_input(symbol); });
  return only_inputs;
}

/// What the model's conditions have shown each input symbol to be: a number, an expression of other
/// symbols, or itself with a narrower range. This is how facts flow backward.
class Learned {
 public:
  explicit Learned(const SymbolTable& symbols) : symbols_(symbols) {
    for (const InputSymbol& input : symbols.inputs) {
      const Symbol& symbol = *input.symbol.symbol();
      sizes_.push_back(within(symbol, symbol.range));
      dependents_.push_back({symbol.id});
    }
  }

  Dim apply(const Dim& size) const {
    return size.substitute([&](const Symbol& symbol) { return std::optional(sizes_[symbol.id]); });
  }

  ValueType apply(ValueType type) const {
    for (Dim& size : type.shape ? std::span<Dim>(*type.shape) : std::span<Dim>()) {
      size = apply(size);
    }
    return type;
  }

  /// Returns whether the condition taught anything new.
  bool learn(const Condition& condition) {
    bool changed = false;
    for (const Deduction& deduction : deduce(condition)) {
      const Symbol* current = sizes_[deduction.symbol.id].symbol();
      if (current == nullptr || current->id != deduction.symbol.id) {
        continue;
      }
      if (const std::optional<Dim> better = improvement(*current, deduction)) {
        replace(deduction.symbol.id, *better);
        changed = true;
      }
    }
    return changed;
  }

 private:
  static Dim within(const Symbol& symbol, Interval range) {
    return range.low == range.high ? Dim(range.low) : Dim(Symbol{symbol.id, symbol.name, range});
  }

  void replace(std::uint32_t id, const Dim& better) {
    const auto replacement = [&](const Symbol& symbol) {
      return symbol.id == id ? std::optional(better) : std::nullopt;
    };
    for (const std::uint32_t dependent : std::exchange(dependents_[id], {})) {
      sizes_[dependent] = sizes_[dependent].substitute(replacement);
      better.for_each_symbol([&](const Symbol& symbol) { dependents_[symbol.id].insert(dependent); });
    }
  }

  std::optional<Dim> improvement(const Symbol& symbol, const Deduction& deduction) const {
    if (deduction.value) {
      Dim value = apply(*deduction.value);
      bool is_circular = false;
      value.for_each_symbol([&](const Symbol& other) { is_circular = is_circular || other.id == symbol.id; });
      const bool keeps_names = symbols_.inputs[symbol.id].label.empty() || symbols_.is_expressible(value);
      if (!is_circular && keeps_names && value.complexity() <= largest_replacement && value.bounds().low >= 0) {
        return value;
      }
    }
    const Interval range{std::max(symbol.range.low, deduction.range.low),
                         std::min(symbol.range.high, deduction.range.high)};
    return range == symbol.range || range.low > range.high ? std::nullopt : std::optional(within(symbol, range));
  }

  const SymbolTable& symbols_;
  std::vector<Dim> sizes_;
  /// By symbol, the entries of `sizes_` that mention it.
  std::vector<std::set<std::uint32_t>> dependents_;
};

TypedGraph infer_variant(const Graph& model, const OpRegistry& registry, const std::map<std::string, DimRange>& dims,
                         const Variant& variant, const Limits& limits) {
  TypedGraph typed;
  typed.feed_types = feed_types(model, dims, variant, typed.symbols);
  const Inference inference{registry, typed.symbols, variant.makes_assumptions ? &typed.assumptions : nullptr, limits};
  Learned learned(typed.symbols);
  std::vector<Check> input_checks;
  for (int round = 1; round <= most_rounds; ++round) {
    std::vector<ValueType> input_types;
    for (std::size_t position = 0; position < model.inputs.size(); ++position) {
      const ValueType& fallback = model.type(model.inputs[position]);
      const bool uses_default = fallback.constant && !variant.overridden.contains(position);
      input_types.push_back(uses_default ? fallback : learned.apply(typed.feed_types[position]));
    }
    typed.symbols.count = static_cast<std::uint32_t>(typed.symbols.inputs.size());
    // A later round proves the conditions that it learned from, so they are carried over to be checked.
    typed.graph = infer_graph(inference, model, input_types, input_checks);
    const std::size_t known = input_checks.size();
    bool changed = false;
    for (const Check& check : std::span(typed.graph.checks).subspan(known)) {
      if (is_about_inputs(check.requirement.condition, typed.symbols)) {
        input_checks.push_back(check);
        changed = learned.learn(check.requirement.condition) || changed;
      }
    }
    if (!changed) {
      break;
    }
  }
  if (std::optional<std::string> warning = stale_annotations(typed)) {
    typed.warnings.push_back(std::move(*warning));
  }
  return typed;
}

}  // namespace

Dim SymbolTable::fresh(Interval range) {
  const std::uint32_t id = count++;
  return Dim(Symbol{id, fmt::format("_n{}", id - inputs.size()), range});
}

bool SymbolTable::is_expressible(const Dim& size) const {
  bool named = true;
  size.for_each_symbol(
      [&](const Symbol& symbol) { named = named && is_input(symbol) && !inputs[symbol.id].label.empty(); });
  return named;
}

TypedGraph infer(const Graph& model, const OpRegistry& registry, const std::map<std::string, DimRange>& dims,
                 const Variant& variant, const Limits& limits) {
  try {
    return infer_variant(model, registry, dims, variant, limits);
  } catch (const Error& fault) {
    if (!variant.makes_assumptions || fault.status() != Status::invalid) {
      throw;
    }
    // The fault may lie with an assumption: one name on two axes that cannot be equal, say.
    try {
      return infer_variant(model, registry, dims, {variant.overridden, false}, limits);
    } catch (const Error&) {
      throw fault;
    }
  }
}

std::vector<InputCondition> input_conditions(const TypedGraph& typed) {
  std::vector<InputCondition> conditions;
  std::set<std::string> seen;
  Learned learned(typed.symbols);
  const auto narrowed = [&](const Symbol& symbol) { return std::optional(learned.apply(Dim(symbol))); };
  for (const Check& check : typed.graph.checks) {
    const Condition& condition = check.requirement.condition;
    // One that follows from the conditions before it tells the reader nothing.
    if (!is_about_inputs(condition, typed.symbols) || proves(condition.substitute(narrowed))) {
      continue;
    }
    learned.learn(condition);
    if (std::string text = simplest_terms(condition); seen.insert(text).second) {
      conditions.push_back({std::move(text), check.site->heading});
    }
  }
  return conditions;
}

}  // namespace tenon
