// Deciding, evaluating and printing conditions.
#include "shape_inference/condition.hpp"

#include <algorithm>
#include <utility>

#include "shape_inference/algebra/polynomial.hpp"
#include "shape_inference/algebra/prover.hpp"

namespace tenon {
namespace {

using Relation = Comparison::Relation;

bool is_proved(const Comparison& comparison) {
  return comparison.relation == Relation::equal ? algebra::proves_equal(comparison.left, comparison.right)
                                                : algebra::proves_at_most(comparison.left, comparison.right);
}

bool is_refuted(const Comparison& comparison) {
  return comparison.relation == Relation::equal ? algebra::proves_unequal(comparison.left, comparison.right)
                                                : algebra::proves_less(comparison.right, comparison.left);
}

/// Whether `whole` is a broadcast of `part` and more, and the condition lets `part` be 1. A part is 1 or the whole.
bool covers_broadcast(const Condition& condition, const Dim& part, const Dim& whole) {
  constexpr auto kind = algebra::Atom::Kind::broadcast;
  const algebra::Atom* atom = algebra::sole_atom(whole);
  if (atom == nullptr || atom->kind != kind) {
    return false;
  }
  const auto is_operand = [&](const Dim& size) { return std::ranges::count(atom->operands, size) > 0; };
  const auto lets_part_be_one = [&](const Comparison& comparison) {
    return comparison == Comparison{part, Relation::equal, 1} || comparison == Comparison{1, Relation::equal, part};
  };
  return std::ranges::all_of(algebra::operands_of(kind, part), is_operand) &&
         std::ranges::any_of(condition.alternatives, lets_part_be_one);
}

/// With a number on the right.
std::string text_of(const Comparison& comparison) {
  const bool is_flipped = comparison.left.is_constant() && !comparison.right.is_constant();
  const char* order = is_flipped ? " >= " : " <= ";
  return (is_flipped ? comparison.right : comparison.left).to_string() +
         (comparison.relation == Relation::equal ? " == " : order) +
         (is_flipped ? comparison.left : comparison.right).to_string();
}

}  // namespace

Truth Condition::decide() const {
  const auto settles = [this](const Comparison& comparison) {
    return is_proved(comparison) ||
           (comparison.relation == Relation::equal && (covers_broadcast(*this, comparison.left, comparison.right) ||
                                                       covers_broadcast(*this, comparison.right, comparison.left)));
  };
  if (std::ranges::any_of(alternatives, settles)) {
    return Truth::yes;
  }
  return std::ranges::all_of(alternatives, is_refuted) ? Truth::no : Truth::cannot_tell;
}

bool Condition::holds(Bindings bindings) const {
  return std::ranges::any_of(alternatives, [&](const Comparison& comparison) {
    const std::int64_t left = comparison.left.evaluate(bindings);
    const std::int64_t right = comparison.right.evaluate(bindings);
    return comparison.relation == Relation::equal ? left == right : left <= right;
  });
}

void Condition::for_each_symbol(const std::function<void(const Symbol&)>& visit) const {
  for (const Comparison& comparison : alternatives) {
    comparison.left.for_each_symbol(visit);
    comparison.right.for_each_symbol(visit);
  }
}

Condition Condition::substitute(const std::function<std::optional<Dim>(const Symbol&)>& replacement) const {
  Condition result = *this;
  for (Comparison& comparison : result.alternatives) {
    comparison.left = comparison.left.substitute(replacement);
    comparison.right = comparison.right.substitute(replacement);
  }
  return result;
}

std::size_t Condition::hash() const {
  std::size_t result = 0;
  for (const Comparison& comparison : alternatives) {
    result = algebra::mix(result, comparison.left.hash());
    result = algebra::mix(result, static_cast<std::size_t>(comparison.relation));
    result = algebra::mix(result, comparison.right.hash());
  }
  return result;
}

std::string Condition::to_string() const {
  const bool is_false = std::ranges::all_of(alternatives, is_refuted);
  std::string text;
  for (const Comparison& comparison : alternatives) {
    if (is_false || !is_refuted(comparison)) {
      text += (text.empty() ? "" : " or ") + text_of(comparison);
    }
  }
  return text.empty() ? "False" : text;
}

Condition equal(Dim left, Dim right) { return {{{std::move(left), Relation::equal, std::move(right)}}}; }

Condition at_most(Dim left, Dim right) { return {{{std::move(left), Relation::at_most, std::move(right)}}}; }

Condition either(Condition first, const Condition& second) {
  for (const Comparison& comparison : second.alternatives) {
    if (std::ranges::count(first.alternatives, comparison) == 0) {
      first.alternatives.push_back(comparison);
    }
  }
  return first;
}

}  // namespace tenon
