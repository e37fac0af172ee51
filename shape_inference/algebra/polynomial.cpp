// The canonical form of a size, and the sums and products that keep it.
#include "shape_inference/algebra/polynomial.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "shape_inference/algebra/integers.hpp"

namespace tenon {
namespace algebra {
namespace {

/// A graded lexicographic order, which multiplication keeps. Long division relies on that.
std::strong_ordering compare_factors(const Factors& left, const Factors& right) {
  std::strong_ordering order = right.size() <=> left.size();
  for (std::size_t index = 0; order == 0 && index < left.size(); ++index) {
    order = compare(*left[index], *right[index]);
  }
  return order;
}

/// Shared subexpressions can make a tree exponentially larger than its memory.
std::size_t add_complexity(std::size_t left, std::size_t right) {
  return std::min(left + right, std::numeric_limits<std::size_t>::max() / 4);
}

Summary summarize(const Terms& terms) {
  Summary summary{.bounds = {0, 0}, .complexity = terms.size() - 1};
  for (const Term& term : terms) {
    Interval range{term.coefficient, term.coefficient};
    summary.hash = mix(summary.hash, static_cast<std::size_t>(term.coefficient));
    for (const AtomPtr& factor : term.factors) {
      range = multiply(range, factor->summary.bounds);
      summary.hash = mix(summary.hash, factor->summary.hash);
      const bool is_multiplied = term.coefficient != 1 || &factor != &term.factors.front();
      summary.complexity = add_complexity(summary.complexity, factor->summary.complexity + (is_multiplied ? 1 : 0));
    }
    summary.bounds = add(summary.bounds, range);
  }
  return summary;
}

Interval bounds_of(Atom::Kind kind, Interval left, Interval right) {
  switch (kind) {
    case Atom::Kind::quotient: return quotient(left, right);
    case Atom::Kind::remainder: return remainder(left, right);
    case Atom::Kind::min: return {std::min(left.low, right.low), std::min(left.high, right.high)};
    case Atom::Kind::max: return {std::max(left.low, right.low), std::max(left.high, right.high)};
    default: return hull(left, right);
  }
}

std::shared_ptr<const Dim::Expression> expression_of(Terms terms) {
  const Summary summary = summarize(terms);
  return std::make_shared<const Dim::Expression>(Dim::Expression{std::move(terms), summary});
}

Term multiply_terms(const Term& left, const Term& right) {
  Term term{multiply(left.coefficient, right.coefficient), {}};
  term.factors.reserve(left.factors.size() + right.factors.size());
  std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), precedes);
  const auto is_squared_flag = [](const AtomPtr& first, const AtomPtr& second) {
    return first->summary.bounds == Interval{0, 1} && compare(*first, *second) == 0;
  };
  term.factors.erase(std::ranges::unique(term.factors, is_squared_flag).begin(), term.factors.end());
  return term;
}

Dim add_multiple(const Dim& left, std::int64_t sign, const Dim& right) {
  Terms terms = terms_of(left);
  for (Term& term : terms_of(right)) {
    terms.push_back({multiply(sign, term.coefficient), std::move(term.factors)});
  }
  return sum_of(std::move(terms));
}

}  // namespace

std::strong_ordering compare(const Atom& left, const Atom& right) {
  if (&left == &right) {
    return std::strong_ordering::equal;
  }
  if (left.kind != right.kind) {
    return left.kind <=> right.kind;
  }
  if (left.kind == Atom::Kind::symbol) {
    return left.symbol.id <=> right.symbol.id;
  }
  std::strong_ordering order = left.operands.size() <=> right.operands.size();
  for (std::size_t index = 0; order == 0 && index < left.operands.size(); ++index) {
    order = compare(left.operands[index], right.operands[index]);
  }
  return order;
}

std::strong_ordering compare(const Dim& left, const Dim& right) {
  if (left.expression() == right.expression()) {
    return left.constant() <=> right.constant();
  }
  if (left.is_constant() || right.is_constant()) {
    return left.is_constant() ? std::strong_ordering::greater : std::strong_ordering::less;
  }
  const Terms& first = left.expression()->terms;
  const Terms& second = right.expression()->terms;
  std::strong_ordering order = first.size() <=> second.size();
  for (std::size_t index = 0; order == 0 && index < first.size(); ++index) {
    order = compare_factors(first[index].factors, second[index].factors);
    if (order == 0) {
      order = second[index].coefficient <=> first[index].coefficient;
    }
  }
  return order;
}

std::size_t mix(std::size_t hash, std::size_t more) {
  const std::size_t mixed = (hash + more + 1) * 0x9e3779b97f4a7c15U;
  return mixed ^ (mixed >> 29U);
}

Terms terms_of(const Dim& size) {
  if (!size.is_constant()) {
    return size.expression()->terms;
  }
  return size.constant() == 0 ? Terms{} : Terms{{size.constant(), {}}};
}

Dim sum_of(Terms terms) {
  std::ranges::sort(
      terms, [](const Term& left, const Term& right) { return compare_factors(left.factors, right.factors) < 0; });
  Terms merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (!merged.empty() && compare_factors(merged.back().factors, term.factors) == 0) {
      merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty() || merged.front().factors.empty()) {
    return merged.empty() ? 0 : merged.front().coefficient;
  }
  const Dim sum(expression_of(std::move(merged)));
  return is_point(sum.bounds()) ? Dim(sum.bounds().low) : sum;
}

Dim atom_of(Atom::Kind kind, std::vector<Dim> operands) {
  Summary summary{.bounds = operands.front().bounds(), .hash = static_cast<std::size_t>(kind), .complexity = 1};
  for (const Dim& operand : operands) {
    if (&operand != &operands.front()) {
      summary.bounds = bounds_of(kind, summary.bounds, operand.bounds());
    }
    summary.hash = mix(summary.hash, operand.hash());
    summary.complexity = add_complexity(summary.complexity, operand.complexity());
  }
  return sum_of({{1, {std::make_shared<const Atom>(Atom{kind, {}, std::move(operands), summary})}}});
}

const Atom* sole_atom(const Dim& size) {
  if (size.is_constant()) {
    return nullptr;
  }
  const Terms& terms = size.expression()->terms;
  const bool is_sole = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return is_sole ? terms[0].factors[0].get() : nullptr;
}

std::vector<Dim> operands_of(Atom::Kind kind, const Dim& size) {
  const Atom* atom = sole_atom(size);
  return atom != nullptr && atom->kind == kind ? atom->operands : std::vector{size};
}

std::int64_t constant_term(const Dim& size) {
  if (size.is_constant()) {
    return size.constant();
  }
  const Term& last = size.expression()->terms.back();
  return last.factors.empty() ? last.coefficient : 0;
}

std::int64_t stride_of(const Dim& size) {
  std::int64_t stride = 0;
  if (!size.is_constant()) {
    for (const Term& term : size.expression()->terms) {
      stride = term.factors.empty() ? stride : common_divisor(stride, term.coefficient);
    }
  }
  return stride;
}

Line line_in(const Atom& atom, const Dim& size) {
  Terms slope;
  Terms rest;
  for (Term& term : terms_of(size)) {
    const auto found =
        std::ranges::find_if(term.factors, [&](const AtomPtr& factor) { return compare(*factor, atom) == 0; });
    if (found == term.factors.end()) {
      rest.push_back(std::move(term));
    } else {
      term.factors.erase(found);
      slope.push_back(std::move(term));
    }
  }
  return {sum_of(std::move(slope)), sum_of(std::move(rest))};
}

}  // namespace algebra

Dim::Dim(Symbol symbol) {
  using algebra::Atom;
  const algebra::Summary summary{symbol.range, algebra::mix(0, symbol.id), 1};
  const auto atom = std::make_shared<const Atom>(Atom{Atom::Kind::symbol, std::move(symbol), {}, summary});
  expression_ = algebra::expression_of({{1, {atom}}});
}

bool operator==(const Dim& left, const Dim& right) {
  if (left.is_constant() || right.is_constant()) {
    return left.is_constant() && right.is_constant() && left.constant() == right.constant();
  }
  return left.hash() == right.hash() && algebra::compare(left, right) == 0;
}

Dim operator+(const Dim& left, const Dim& right) {
  if (left.is_constant() && right.is_constant()) {
    return algebra::add(left.constant(), right.constant());
  }
  if (left == 0 || right == 0) {
    return left == 0 ? right : left;
  }
  return algebra::add_multiple(left, 1, right);
}

Dim operator-(const Dim& left, const Dim& right) {
  if (left.is_constant() && right.is_constant()) {
    return algebra::subtract(left.constant(), right.constant());
  }
  return right == 0 ? left : algebra::add_multiple(left, -1, right);
}

Dim operator-(const Dim& operand) { return Dim(0) - operand; }

Dim operator*(const Dim& left, const Dim& right) {
  if (left.is_constant() && right.is_constant()) {
    return algebra::multiply(left.constant(), right.constant());
  }
  if (left == 1 || right == 1) {
    return left == 1 ? right : left;
  }
  const algebra::Terms multipliers = algebra::terms_of(right);
  algebra::Terms terms;
  for (const algebra::Term& term : algebra::terms_of(left)) {
    for (const algebra::Term& multiplier : multipliers) {
      terms.push_back(algebra::multiply_terms(term, multiplier));
    }
  }
  return algebra::sum_of(std::move(terms));
}

}  // namespace tenon
