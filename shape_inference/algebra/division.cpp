// Floor division and modulo. Each rewrite holds wherever the divisor is not zero.
#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "shape_inference/algebra/integers.hpp"
#include "shape_inference/algebra/polynomial.hpp"
#include "shape_inference/algebra/prover.hpp"
#include "shape_inference/dim.hpp"

namespace tenon {
namespace {

using algebra::Atom;
using algebra::Factors;
using algebra::sum_of;
using algebra::Term;
using algebra::Terms;
using algebra::terms_of;

/// Divides each term by one whose factors they all have. Coefficients round down.
Dim divide_terms(const Dim& size, const Term& divisor) {
  Terms terms;
  for (const Term& term : terms_of(size)) {
    Term& part = terms.emplace_back(Term{algebra::quotient(term.coefficient, divisor.coefficient), {}});
    std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(part.factors), algebra::precedes);
  }
  return sum_of(std::move(terms));
}

/// The greatest term that divides `start` and every term of the size.
Term common_term(Term start, const Dim& size) {
  for (const Term& term : terms_of(size)) {
    Factors shared;
    std::ranges::set_intersection(start.factors, term.factors, std::back_inserter(shared), algebra::precedes);
    start = {algebra::common_divisor(start.coefficient, term.coefficient), std::move(shared)};
  }
  return start;
}

/// Long division by an expression, if it leaves nothing over.
std::optional<Dim> exact_quotient(Dim dividend, const Dim& divisor) {
  constexpr int most_terms = 64;
  const Term& leading = divisor.expression()->terms.front();
  Dim result = 0;
  for (int step = 0; step < most_terms && !dividend.is_constant(); ++step) {
    const Term& next = dividend.expression()->terms.front();
    if (algebra::remainder(next.coefficient, leading.coefficient) != 0 ||
        !std::ranges::includes(next.factors, leading.factors, algebra::precedes)) {
      return std::nullopt;
    }
    const Dim part = divide_terms(sum_of({next}), leading);
    result = result + part;
    dividend = dividend - (part * divisor);
  }
  return dividend == 0 ? std::optional(result) : std::nullopt;
}

/// A division in its lowest terms, and what was cancelled to bring it there.
struct Fraction {
  Dim dividend;
  Dim divisor;
  Dim cancelled;
};

Fraction reduce(const Dim& dividend, const Dim& divisor) {
  const Term in_divisor = common_term(divisor.expression()->terms.front(), divisor);
  const Term common = common_term(in_divisor, dividend);
  Fraction fraction{divide_terms(dividend, common), divide_terms(divisor, common), sum_of({common})};

  // What is left of the divisor once its own common term is out, such as `past + seq`, may cancel as a whole.
  const Dim primitive = divide_terms(divisor, in_divisor);
  if (!primitive.is_constant()) {
    if (std::optional<Dim> rest = exact_quotient(fraction.dividend, primitive)) {
      return {std::move(*rest), divide_terms(sum_of({in_divisor}), common), fraction.cancelled * primitive};
    }
  }
  return fraction;
}

bool is_proper(const Fraction& fraction) {
  return algebra::proves_at_most(0, fraction.dividend) && algebra::proves_less(fraction.dividend, fraction.divisor);
}

/// `dividend = divisor * whole + rest`, where the divisor divides no term of the rest, and exceeds its constant.
struct Parts {
  Dim whole;
  Dim rest;
};

Parts take_multiples(const Dim& dividend, std::int64_t divisor) {
  Terms whole;
  Terms rest;
  for (Term& term : terms_of(dividend)) {
    const std::int64_t over = algebra::remainder(term.coefficient, divisor);
    if (over == 0 || term.factors.empty()) {
      whole.push_back({algebra::quotient(term.coefficient, divisor), std::move(term.factors)});
      rest.push_back({over, {}});
    } else {
      rest.push_back(std::move(term));
    }
  }
  return {sum_of(std::move(whole)), sum_of(std::move(rest))};
}

/// The first term that is, by itself, a division of this kind by a small positive number.
const Atom* inner_division(const Dim& size, Atom::Kind kind) {
  constexpr std::int64_t largest = std::int64_t{1} << 24;
  for (const Term& term : size.expression()->terms) {
    if (term.coefficient == 1 && term.factors.size() == 1 && term.factors[0]->kind == kind) {
      const Dim& divisor = term.factors[0]->operands[1];
      if (divisor.is_constant() && divisor.constant() > 0 && divisor.constant() <= largest) {
        return term.factors[0].get();
      }
    }
  }
  return nullptr;
}

Dim divide_by_positive(const Dim& dividend, std::int64_t divisor) {
  const auto [whole, rest] = take_multiples(dividend, divisor);
  if (rest.is_constant()) {
    return whole + floor_divide(rest, divisor);
  }
  if (const std::int64_t common = algebra::common_divisor(algebra::stride_of(rest), divisor); common > 1) {
    return whole + floor_divide(divide_terms(rest, {common, {}}), divisor / common);
  }
  // (a // m + b) // k is (a + m*b) // (m*k), which keeps a stack of strided convolutions to one division.
  const Atom* inner = inner_division(rest, Atom::Kind::quotient);
  if (inner != nullptr && divisor <= largest_size / inner->operands[1].constant()) {
    const Dim& inner_divisor = inner->operands[1];
    const Dim others = rest - algebra::atom_of(inner->kind, inner->operands);
    return whole + floor_divide(inner->operands[0] + (inner_divisor * others), inner_divisor * divisor);
  }
  return whole + algebra::atom_of(Atom::Kind::quotient, {rest, divisor});
}

Dim modulo_by_positive(const Dim& dividend, std::int64_t divisor) {
  const Dim rest = take_multiples(dividend, divisor).rest;
  if (const Interval turns = algebra::quotient(rest.bounds(), {divisor, divisor}); algebra::is_point(turns)) {
    return rest - (Dim(turns.low) * divisor);
  }
  if (const std::int64_t common = algebra::common_divisor(algebra::stride_of(rest), divisor); common > 1) {
    const Dim scaled = modulo(divide_terms(rest, {common, {}}), divisor / common);
    return (scaled * common) + algebra::remainder(algebra::constant_term(rest), common);
  }
  const Atom* inner = inner_division(rest, Atom::Kind::remainder);
  if (inner != nullptr && inner->operands[1].constant() % divisor == 0) {
    return modulo(rest - algebra::atom_of(inner->kind, inner->operands) + inner->operands[0], divisor);
  }
  return algebra::atom_of(Atom::Kind::remainder, {rest, divisor});
}

}  // namespace

Dim floor_divide(const Dim& dividend, const Dim& divisor) {
  if (divisor.is_constant()) {
    if (dividend.is_constant() || divisor == 0) {
      return algebra::quotient(dividend.constant(), divisor.constant());
    }
    if (divisor == algebra::lowest) {
      return algebra::atom_of(Atom::Kind::quotient, {dividend, divisor});
    }
    return divisor.constant() > 0 ? divide_by_positive(dividend, divisor.constant())
                                  : floor_divide(-dividend, -divisor);
  }
  const Fraction fraction = reduce(dividend, divisor);
  if (fraction.divisor.is_constant()) {
    return floor_divide(fraction.dividend, fraction.divisor);
  }
  return is_proper(fraction) ? 0 : algebra::atom_of(Atom::Kind::quotient, {fraction.dividend, fraction.divisor});
}

Dim ceil_divide(const Dim& dividend, const Dim& divisor) {
  // Of the two forms, this one is the same as a convolution's, but it may overflow on a huge operand.
  const auto is_moderate = [](std::int64_t number) { return number > -largest_size && number < largest_size; };
  if (divisor.is_constant() && divisor.constant() > 0 && is_moderate(divisor.constant()) &&
      is_moderate(algebra::constant_term(dividend))) {
    return floor_divide(dividend + (divisor - 1), divisor);
  }
  if (dividend.is_constant() && divisor.is_constant()) {
    return floor_divide(dividend, divisor) + (modulo(dividend, divisor) == 0 ? 0 : 1);
  }
  return -floor_divide(-dividend, divisor);
}

Dim modulo(const Dim& dividend, const Dim& divisor) {
  if (divisor.is_constant()) {
    if (dividend.is_constant() || divisor == 0) {
      return algebra::remainder(dividend.constant(), divisor.constant());
    }
    if (divisor == algebra::lowest) {
      return algebra::atom_of(Atom::Kind::remainder, {dividend, divisor});
    }
    return divisor.constant() > 0 ? modulo_by_positive(dividend, divisor.constant()) : -modulo(-dividend, -divisor);
  }
  const Fraction fraction = reduce(dividend, divisor);
  if (fraction.divisor.is_constant()) {
    return fraction.cancelled * modulo(fraction.dividend, fraction.divisor);
  }
  if (is_proper(fraction)) {
    return dividend;
  }
  return fraction.cancelled * algebra::atom_of(Atom::Kind::remainder, {fraction.dividend, fraction.divisor});
}

}  // namespace tenon
