// The canonical form of a size: a sum of products of atoms, with integer coefficients.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "shape_inference/dim.hpp"

namespace tenon::algebra {

/// What is worked out once, when an atom or an expression is made.
struct Summary {
  Interval bounds;
  std::size_t hash = 0;
  std::size_t complexity = 0;
};

/// A factor that sums and products cannot express.
struct Atom {
  enum class Kind : std::uint8_t { symbol, quotient, remainder, min, max, broadcast };

  Kind kind = Kind::symbol;
  Symbol symbol;
  /// A dividend and a divisor; or two or more sizes to choose from, in order and with no repeat.
  std::vector<Dim> operands;
  Summary summary;
};

using AtomPtr = std::shared_ptr<const Atom>;
/// In order. A power is a repeat.
using Factors = std::vector<AtomPtr>;

struct Term {
  std::int64_t coefficient = 1;
  Factors factors;
};

using Terms = std::vector<Term>;

}  // namespace tenon::algebra

namespace tenon {

struct Dim::Expression {
  /// Highest degree first, so a constant is last. None is zero, and no two have the same factors.
  algebra::Terms terms;
  algebra::Summary summary;
};

}  // namespace tenon

namespace tenon::algebra {

/// Total orders of forms, in which symbols go by their ids alone.
std::strong_ordering compare(const Atom& left, const Atom& right);
std::strong_ordering compare(const Dim& left, const Dim& right);
inline bool precedes(const AtomPtr& left, const AtomPtr& right) { return compare(*left, *right) < 0; }

std::size_t mix(std::size_t hash, std::size_t more);

/// Zero has no terms.
Terms terms_of(const Dim& size);
/// Brings terms in any order to the canonical form.
Dim sum_of(Terms terms);
/// An atom of operands that are already simplified; or a constant, if its bounds leave it one value.
Dim atom_of(Atom::Kind kind, std::vector<Dim> operands);
/// The atom, if the size is exactly one.
const Atom* sole_atom(const Dim& size);
/// The operands of a size that is an atom of this kind, and otherwise the size alone.
std::vector<Dim> operands_of(Atom::Kind kind, const Dim& size);

/// The term with no factors.
std::int64_t constant_term(const Dim& size);
/// The greatest common divisor of the other terms' coefficients; 0 for a constant.
std::int64_t stride_of(const Dim& size);

/// A size written as `slope * atom + rest`, where no term of the rest has the atom as a factor.
struct Line {
  Dim slope;
  Dim rest;
};
Line line_in(const Atom& atom, const Dim& size);

}  // namespace tenon::algebra
