// Proves that a size is not negative, by putting a bound in the place of one atom after another.
#include "shape_inference/algebra/prover.hpp"

#include <algorithm>
#include <utility>

#include "shape_inference/algebra/integers.hpp"
#include "shape_inference/algebra/polynomial.hpp"
#include "tenon/error.hpp"

namespace tenon::algebra {
namespace {

/// Every proof ends within this many steps.
constexpr int most_steps = 64;

/// The atom, other than a symbol, to remove next. A `min` that is added or a `max` that is subtracted
/// splits into cases with no loss, so those go first; then an outer atom goes before those inside it.
const Atom* next_to_remove(const Terms& terms) {
  const Atom* best = nullptr;
  std::pair<bool, std::size_t> best_rank;
  for (const Term& term : terms) {
    for (const AtomPtr& factor : term.factors) {
      const bool is_lossless = factor->kind == (term.coefficient > 0 ? Atom::Kind::min : Atom::Kind::max);
      const std::pair rank{is_lossless, factor->summary.complexity};
      if (factor->kind != Atom::Kind::symbol && rank > best_rank) {
        best = factor.get();
        best_rank = rank;
      }
    }
  }
  return best;
}

class Prover {
 public:
  bool is_nonnegative(const Dim& size) {
    const Interval bounds = size.bounds();
    if (bounds.low >= 0 || bounds.high < 0 || --steps_left_ < 0) {
      return bounds.low >= 0;
    }
    const Terms& terms = size.expression()->terms;
    if (const Atom* atom = next_to_remove(terms)) {
      return holds_without(*atom, size);
    }
    // The bounds of a linear form are exact.
    const Factors& leading = terms.front().factors;
    return leading.size() > 1 &&
           std::ranges::any_of(leading, [&](const AtomPtr& symbol) { return holds_without(*symbol, size); });
  }

 private:
  bool holds_without(const Atom& atom, const Dim& size) {
    const Line line = line_in(atom, size);
    const bool rises = is_nonnegative(line.slope);
    const bool falls = !rises && is_nonnegative(-line.slope);
    if (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max || atom.kind == Atom::Kind::broadcast) {
      const auto holds = [&](const Dim& operand) { return holds_at(line, operand); };
      const bool any_operand_bounds =
          (atom.kind == Atom::Kind::min && falls) || (atom.kind == Atom::Kind::max && rises);
      return any_operand_bounds ? std::ranges::any_of(atom.operands, holds) : std::ranges::all_of(atom.operands, holds);
    }
    if (!rises && !falls) {
      return false;
    }
    if (atom.kind != Atom::Kind::symbol && holds_over_division(atom, line, rises)) {
      return true;
    }
    const std::int64_t worst = rises ? atom.summary.bounds.low : atom.summary.bounds.high;
    return worst != lowest && worst != highest && holds_at(line, worst);
  }

  bool holds_over_division(const Atom& atom, const Line& line, bool rises) {
    const Dim& dividend = atom.operands[0];
    const Dim& divisor = atom.operands[1];
    if (divisor.bounds().low < 0) {
      return false;
    }
    if (atom.kind == Atom::Kind::quotient && divisor.is_constant()) {
      // divisor * atom is within `slack` of the dividend, and a multiple of the divisor above -divisor is not negative.
      const Dim slack = divisor - 1;
      return holds_at({line.slope, (divisor * line.rest) + slack}, rises ? dividend - slack : dividend);
    }
    if (rises) {
      return false;
    }
    return (atom.kind == Atom::Kind::remainder && holds_at(line, divisor - 1)) ||
           (is_nonnegative(dividend) && holds_at(line, dividend));
  }

  bool holds_at(const Line& line, const Dim& value) { return is_nonnegative((line.slope * value) + line.rest); }

  int steps_left_ = most_steps;
};

bool is_leaf(const Dim& size) { return size.is_constant() || size.symbol() != nullptr; }

/// Whether `left + gap <= right`, for two different sizes whose bounds overlap. A proof that overflows is no proof.
bool proves_gap(const Dim& left, std::int64_t gap, const Dim& right) {
  if (is_leaf(left) && is_leaf(right)) {
    return false;  // Nothing is known of them but their bounds.
  }
  try {
    return Prover().is_nonnegative(right - left - gap);
  } catch (const Error&) {
    return false;
  }
}

/// Whether the two leave different remainders by a number that divides all their other terms.
bool differ_in_phase(const Dim& left, const Dim& right) {
  const std::int64_t stride = common_divisor(stride_of(left), stride_of(right));
  return stride > 1 && remainder(constant_term(left), stride) != remainder(constant_term(right), stride);
}

}  // namespace

bool proves_at_most(const Dim& left, const Dim& right) {
  if (left.bounds().high <= right.bounds().low || left == right) {
    return true;
  }
  return left.bounds().low <= right.bounds().high && proves_gap(left, 0, right);
}

bool proves_less(const Dim& left, const Dim& right) {
  if (left.bounds().high < right.bounds().low) {
    return true;
  }
  return left.bounds().low < right.bounds().high && left != right && proves_gap(left, 1, right);
}

bool proves_equal(const Dim& left, const Dim& right) {
  return left == right || (proves_at_most(left, right) && proves_at_most(right, left));
}

bool proves_unequal(const Dim& left, const Dim& right) {
  return proves_less(left, right) || proves_less(right, left) || differ_in_phase(left, right);
}

}  // namespace tenon::algebra
