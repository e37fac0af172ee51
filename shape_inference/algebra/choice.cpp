// Sizes that choose among others: min, max, broadcast, and the comparisons and selection made of them.
#include <algorithm>
#include <utility>
#include <vector>

#include "shape_inference/algebra/polynomial.hpp"
#include "shape_inference/algebra/prover.hpp"
#include "shape_inference/dim.hpp"

namespace tenon {
namespace {

using algebra::Atom;

/// A flat choice among the operands of both sides, less each that another one `beats`.
Dim choose(Atom::Kind kind, const Dim& left, const Dim& right, bool (*beats)(const Dim&, const Dim&)) {
  std::vector<Dim> kept = algebra::operands_of(kind, left);
  for (Dim& candidate : algebra::operands_of(kind, right)) {
    if (std::ranges::none_of(kept, [&](const Dim& held) { return beats(held, candidate); })) {
      std::erase_if(kept, [&](const Dim& held) { return beats(candidate, held); });
      kept.push_back(std::move(candidate));
    }
  }
  if (kept.size() == 1) {
    return kept.front();
  }
  std::ranges::sort(kept, [](const Dim& first, const Dim& second) { return algebra::compare(first, second) < 0; });
  return algebra::atom_of(kind, std::move(kept));
}

bool proves_at_least(const Dim& size, const Dim& least) { return algebra::proves_at_most(least, size); }

bool settles_broadcast(const Dim& size, const Dim& other) {
  return size == other || other.bounds() == Interval{1, 1} || algebra::proves_unequal(size, 1);
}

}  // namespace

Dim min(const Dim& left, const Dim& right) {
  if (left.is_constant() && right.is_constant()) {
    return std::min(left.constant(), right.constant());
  }
  return choose(Atom::Kind::min, left, right, algebra::proves_at_most);
}

Dim max(const Dim& left, const Dim& right) {
  if (left.is_constant() && right.is_constant()) {
    return std::max(left.constant(), right.constant());
  }
  return choose(Atom::Kind::max, left, right, proves_at_least);
}

Dim broadcast(const Dim& left, const Dim& right) {
  if (left == 1 || right == 1 || left == right) {
    return left == 1 ? right : left;
  }
  if (left.is_constant() || right.is_constant()) {
    return left.is_constant() ? left : right;
  }
  // Where either side would do, the simpler one stays.
  const bool is_left_simpler = left.complexity() <= right.complexity();
  return choose(Atom::Kind::broadcast, is_left_simpler ? left : right, is_left_simpler ? right : left,
                settles_broadcast);
}

Dim is_less(const Dim& left, const Dim& right) {
  if (algebra::proves_less(left, right)) {
    return 1;
  }
  return proves_at_least(left, right) ? 0 : min(max(right - left, 0), 1);
}

Dim is_equal(const Dim& left, const Dim& right) {
  if (algebra::proves_equal(left, right)) {
    return 1;
  }
  return algebra::proves_unequal(left, right) ? 0 : 1 - min(max(left - right, right - left), 1);
}

Dim select(const Dim& flag, const Dim& if_one, const Dim& if_zero) {
  if (flag.is_constant() || if_one == if_zero) {
    return flag == 0 ? if_zero : if_one;
  }
  const Dim one_is_less = is_less(if_one, if_zero);
  const Dim zero_is_less = is_less(if_zero, if_one);
  if (flag == one_is_less || flag == 1 - zero_is_less) {
    return min(if_one, if_zero);
  }
  if (flag == zero_is_less || flag == 1 - one_is_less) {
    return max(if_one, if_zero);
  }
  return if_zero + (flag * (if_one - if_zero));
}

}  // namespace tenon
