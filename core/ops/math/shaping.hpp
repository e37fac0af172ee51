// Reading sizes and changing shapes in formulas and gradients. Sizes are int64 lists in the graph,
// so that they may be symbolic.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/ops/math/term.hpp"

namespace tenon::math {

inline std::int64_t rank_of(const Term& value) { return value.builder().rank(value.id()); }
inline Term omitted(const Term& any) { return {any.builder(), no_value}; }
/// The elements of an integer value, if they are known numbers.
std::optional<Integers> numbers_in(const Term& value);

Term sizes_of(const Term& value);
/// The sizes of the axes from `first` up to, but without, `end`.
Term sizes_of(const Term& value, std::int64_t first, std::int64_t end);
/// The concatenation of lists.
Term joined(const std::vector<Term>& lists);
/// A 0 in `sizes` is a size of 0, and does not copy the input's.
Term reshaped(const Term& value, const Term& sizes);
Term shaped_like(const Term& value, const Term& other);
/// As a list of all its elements.
Term flattened(const Term& value);
/// As a matrix: all axes but the last become the rows, so a list is one row.
Term as_rows(const Term& value);
/// An operand of one element, with rank 0.
Term as_scalar(const Term& value);

Term unsqueezed(const Term& value, const Integers& axes);
/// Transposes so that the `count` axes that start at `from` start at `to`, as numpy.moveaxis does.
Term with_axes_moved(const Term& value, std::int64_t from, std::int64_t to, std::int64_t count = 1);
Term summed(const Term& value, const Integers& axes, bool keeps_axes);

Term filled(const Term& sizes, DType dtype, double number);
inline Term zeros_like(const Term& value) { return filled(sizes_of(value), value.dtype(), 0); }

}  // namespace tenon::math
