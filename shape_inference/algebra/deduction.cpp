// What a condition says about single symbols: a range, found by refuting the rest, and a value, found by solving.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "shape_inference/algebra/integers.hpp"
#include "shape_inference/algebra/polynomial.hpp"
#include "shape_inference/condition.hpp"
#include "tenon/error.hpp"

namespace tenon {
namespace {

/// A bound beyond this only echoes `largest_size`, and tells nothing about the model.
constexpr std::int64_t horizon = std::int64_t{1} << 40;

/// Each symbol is tried in turn, at a cost that grows with the whole condition. One that ties more symbols together,
/// such as a broadcast of many inputs, says next to nothing about any one of them.
constexpr std::size_t most_symbols = 8;

std::map<std::uint32_t, Symbol> symbols_of(const Condition& condition) {
  std::map<std::uint32_t, Symbol> symbols;
  condition.for_each_symbol([&](const Symbol& symbol) { symbols.try_emplace(symbol.id, symbol); });
  return symbols;
}

/// Whether the condition is sure to fail while the symbol is in this range.
bool fails_within(const Condition& condition, const Symbol& symbol, Interval range) {
  const Dim narrowed(Symbol{symbol.id, symbol.name, range});
  const auto replacement = [&](const Symbol& other) {
    return other.id == symbol.id ? std::optional(narrowed) : std::nullopt;
  };
  try {
    return condition.substitute(replacement).decide() == Truth::no;
  } catch (const Error&) {
    return false;  // A divisor became zero, say, which another alternative may allow.
  }
}

/// The value next to the last one that `fails`, on the way from one that does to `limit`.
std::int64_t bisect(std::int64_t failing, std::int64_t limit, const std::function<bool(std::int64_t)>& fails) {
  while (std::abs(limit - failing) > 1) {
    const std::int64_t middle = failing + ((limit - failing) / 2);
    (fails(middle) ? failing : limit) = middle;
  }
  return limit;
}

Interval narrow(const Condition& condition, const Symbol& symbol) {
  Interval range = symbol.range;
  const auto fails_from = [&](std::int64_t low) { return fails_within(condition, symbol, {low, range.high}); };
  const auto fails_up_to = [&](std::int64_t high) { return fails_within(condition, symbol, {range.low, high}); };
  const std::int64_t bottom = std::max(range.low, -horizon);
  if (const std::int64_t top = std::min(range.high, horizon); bottom < top && fails_from(top)) {
    range.high = bisect(top, bottom, fails_from);
  }
  if (const std::int64_t top = std::min(range.high, horizon); bottom < top && fails_up_to(bottom)) {
    range.low = fails_up_to(bottom + 1) ? bisect(bottom, top, fails_up_to) : bottom + 1;
  }
  return range;
}

/// The value of a symbol that makes `difference` zero, if it is a polynomial of the other symbols.
std::optional<Dim> solve(const Dim& difference, const Symbol& symbol) {
  const auto [slope, rest] = algebra::line_in({.symbol = symbol}, difference);
  bool recurs = false;
  rest.for_each_symbol([&](const Symbol& other) { recurs = recurs || other.id == symbol.id; });
  if (recurs || !slope.is_constant() || slope == 0 || modulo(rest, slope) != 0) {
    return std::nullopt;
  }
  return -floor_divide(rest, slope);
}

/// Gives a value to one symbol only, since two would define each other. A sum is better than a
/// difference; after that, a later symbol is put in terms of earlier ones.
void solve_for_one(const Comparison& equation, std::vector<Deduction>& deductions) {
  Deduction* chosen = nullptr;
  Dim chosen_value;
  try {
    const Dim difference = equation.left - equation.right;
    for (Deduction& deduction : deductions) {
      const std::optional<Dim> value = solve(difference, deduction.symbol);
      if (value && (chosen == nullptr || value->bounds().low >= 0 || chosen_value.bounds().low < 0)) {
        chosen = &deduction;
        chosen_value = *value;
      }
    }
  } catch (const Error&) {
    return;  // The equation overflows.
  }
  if (chosen != nullptr && !chosen->value) {
    chosen->value = chosen_value;
  }
}

}  // namespace

std::vector<Deduction> deduce(const Condition& condition) {
  if (symbols_of(condition).size() > most_symbols || condition.decide() != Truth::cannot_tell) {
    return {};
  }
  Condition open = condition;
  std::erase_if(open.alternatives,
                [](const Comparison& comparison) { return Condition{{comparison}}.decide() == Truth::no; });

  std::vector<Deduction> deductions;
  for (const auto& [id, symbol] : symbols_of(open)) {
    const Interval range = narrow(open, symbol);
    deductions.push_back({symbol, range, algebra::is_point(range) ? std::optional<Dim>(range.low) : std::nullopt});
  }
  if (open.alternatives.size() == 1 && open.alternatives[0].relation == Comparison::Relation::equal) {
    solve_for_one(open.alternatives[0], deductions);
  }
  std::erase_if(deductions, [](const Deduction& deduction) {
    return !deduction.value && deduction.range == deduction.symbol.range;
  });
  return deductions;
}

}  // namespace tenon
