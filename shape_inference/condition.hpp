// Statements about sizes, which may be provable, refutable, or neither.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shape_inference/dim.hpp"

namespace tenon {

enum class Truth : std::uint8_t { no, yes, cannot_tell };

struct Comparison {
  enum class Relation : std::uint8_t { equal, at_most };

  Dim left;
  Relation relation = Relation::equal;
  Dim right;

  bool operator==(const Comparison&) const = default;
};

/// Holds if any of its comparisons does.
struct Condition {
  std::vector<Comparison> alternatives;

  Truth decide() const;
  /// Allocates nothing.
  bool holds(Bindings bindings) const;
  void for_each_symbol(const std::function<void(const Symbol&)>& visit) const;
  Condition substitute(const std::function<std::optional<Dim>(const Symbol&)>& replacement) const;
  std::size_t hash() const;
  /// Valid Python, as in "seq <= 512" or "n == 3 or n == 1", less the alternatives that cannot hold.
  std::string to_string() const;

  bool operator==(const Condition&) const = default;
};

Condition equal(Dim left, Dim right);
Condition at_most(Dim left, Dim right);
inline Condition at_least(Dim left, Dim right) { return at_most(std::move(right), std::move(left)); }
Condition either(Condition first, const Condition& second);

inline bool proves(const Condition& condition) { return condition.decide() == Truth::yes; }

/// A fact about one symbol that follows from a condition.
struct Deduction {
  Symbol symbol;
  /// The symbol lies in this range, which is narrower than its own or the same.
  Interval range;
  /// The symbol equals this size, which is free of it.
  std::optional<Dim> value;
};

/// What is sure to be true of single symbols wherever the condition holds.
std::vector<Deduction> deduce(const Condition& condition);

}  // namespace tenon
