// Carries known elements through the operators that only move them, so that later rules can read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// The number of elements in a shape, if it is known and they are few enough to carry.
std::optional<std::int64_t> carried_count(const Shape& shape);

/// An element of an input, with one coordinate per axis.
struct Origin {
  std::size_t input = 0;
  Integers index;
};

/// Sets an output's shape. If the output is small and the elements of the first `sources` inputs are
/// known, sets its elements too: `origin` says where the one at an index comes from.
void set_moved(Rule& rule, std::size_t output, Shape shape, const std::function<Origin(Integers)>& origin,
               std::size_t sources = 1);

/// Makes the first output the first input under another shape, with what is known of its elements.
void set_view(Rule& rule, Shape shape);

/// The row-major position of an index in a shape of numbers.
std::int64_t position_of(std::span<const std::int64_t> index, const Shape& shape);

}  // namespace tenon::rules
