// Reading a size: its summary, its symbols, and its value under bindings or substitutions.
#include "shape_inference/dim.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "shape_inference/algebra/integers.hpp"
#include "shape_inference/algebra/polynomial.hpp"
#include "tenon/error.hpp"

namespace tenon {
namespace {

using algebra::Atom;
using algebra::AtomPtr;
using algebra::Term;
using Replacement = std::function<std::optional<Dim>(const Symbol&)>;

/// The operation of an atom that is not a symbol.
Dim combine(Atom::Kind kind, const Dim& left, const Dim& right) {
  switch (kind) {
    case Atom::Kind::quotient: return floor_divide(left, right);
    case Atom::Kind::remainder: return modulo(left, right);
    case Atom::Kind::min: return min(left, right);
    case Atom::Kind::max: return max(left, right);
    default: return broadcast(left, right);
  }
}

std::int64_t value_of(const Atom& atom, Bindings bindings) {
  if (atom.kind == Atom::Kind::symbol) {
    if (atom.symbol.id >= bindings.size()) {
      throw Error(Status::failed, "the size " + atom.symbol.name + " has no value yet");
    }
    return bindings[atom.symbol.id];
  }
  Dim value = atom.operands.front().evaluate(bindings);
  for (const Dim& operand : std::span(atom.operands).subspan(1)) {
    value = combine(atom.kind, value, operand.evaluate(bindings));
  }
  return value.constant();
}

/// Empty if nothing in the atom is replaced.
std::optional<Dim> substituted(const Atom& atom, const Replacement& replacement) {
  if (atom.kind == Atom::Kind::symbol) {
    return replacement(atom.symbol);
  }
  std::vector<Dim> operands;
  bool is_changed = false;
  for (const Dim& operand : atom.operands) {
    operands.push_back(operand.substitute(replacement));
    is_changed = is_changed || operands.back().expression() != operand.expression();
  }
  if (!is_changed) {
    return std::nullopt;
  }
  Dim value = operands.front();
  for (const Dim& operand : std::span(operands).subspan(1)) {
    value = combine(atom.kind, value, operand);
  }
  return value;
}

}  // namespace

const Symbol* Dim::symbol() const {
  const Atom* atom = algebra::sole_atom(*this);
  return atom != nullptr && atom->kind == Atom::Kind::symbol ? &atom->symbol : nullptr;
}

Interval Dim::bounds() const { return is_constant() ? Interval{constant_, constant_} : expression_->summary.bounds; }

std::size_t Dim::complexity() const { return is_constant() ? 0 : expression_->summary.complexity; }

std::size_t Dim::hash() const {
  return is_constant() ? algebra::mix(0, static_cast<std::size_t>(constant_)) : expression_->summary.hash;
}

void Dim::for_each_symbol(const std::function<void(const Symbol&)>& visit) const {
  if (is_constant()) {
    return;
  }
  for (const Term& term : expression_->terms) {
    for (const AtomPtr& factor : term.factors) {
      if (factor->kind == Atom::Kind::symbol) {
        visit(factor->symbol);
      }
      for (const Dim& operand : factor->operands) {
        operand.for_each_symbol(visit);
      }
    }
  }
}

Dim Dim::substitute(const Replacement& replacement) const {
  if (is_constant()) {
    return *this;
  }
  if (const Atom* atom = algebra::sole_atom(*this)) {
    return substituted(*atom, replacement).value_or(*this);
  }
  algebra::Terms terms;
  bool is_changed = false;
  for (const Term& term : expression_->terms) {
    Term kept{term.coefficient, {}};
    std::vector<Dim> replaced;
    for (const AtomPtr& factor : term.factors) {
      if (std::optional<Dim> value = substituted(*factor, replacement)) {
        replaced.push_back(std::move(*value));
      } else {
        kept.factors.push_back(factor);
      }
    }
    if (replaced.empty()) {
      terms.push_back(std::move(kept));
      continue;
    }
    is_changed = true;
    for (Term& part : algebra::terms_of(product(replaced) * algebra::sum_of({kept}))) {
      terms.push_back(std::move(part));
    }
  }
  return is_changed ? algebra::sum_of(std::move(terms)) : *this;
}

std::int64_t Dim::evaluate_expression(Bindings bindings) const {
  std::int64_t sum = 0;
  for (const Term& term : expression_->terms) {
    std::int64_t value = 1;
    for (const AtomPtr& factor : term.factors) {
      value = algebra::multiply(value, value_of(*factor, bindings));
    }
    sum = algebra::add(sum, algebra::multiply(term.coefficient, value));
  }
  return sum;
}

Dim sum(std::span<const Dim> sizes) {
  algebra::Terms terms;
  for (const Dim& size : sizes) {
    std::ranges::move(algebra::terms_of(size), std::back_inserter(terms));
  }
  return algebra::sum_of(std::move(terms));
}

Dim product(std::span<const Dim> sizes) {
  // The sizes before a zero may overflow.
  if (std::ranges::find(sizes, Dim(0)) != sizes.end()) {
    return 0;
  }
  Dim result = 1;
  for (const Dim& size : sizes) {
    result = result * size;
  }
  return result;
}

std::optional<std::vector<std::int64_t>> constants_of(std::span<const Dim> sizes) {
  if (!std::ranges::all_of(sizes, &Dim::is_constant)) {
    return std::nullopt;
  }
  std::vector<std::int64_t> numbers(sizes.size());
  std::ranges::transform(sizes, numbers.begin(), &Dim::constant);
  return numbers;
}

}  // namespace tenon
