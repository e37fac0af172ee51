// Short runs of nodes that recur in gradients. Sizes are int64 lists among the values, so that they may be symbolic.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/ops/gradients/backward.hpp"

namespace tenon::derivatives {

using math::Term;

inline std::int64_t rank_of(const Term& value) { return value.builder().rank(value.id()); }
inline Term omitted(const Term& any) { return {any.builder(), no_value}; }
/// The elements of an integer value, if they are known numbers.
std::optional<Integers> numbers_in(const Term& value);

Term sizes_of(const Term& value);
/// Those of the axes from `first` up to, but without, `end`.
Term sizes_of(const Term& value, std::int64_t first, std::int64_t end);
/// The concatenation of lists.
Term joined(const std::vector<Term>& lists);
/// In `sizes`, 0 means 0.
Term reshaped(const Term& value, const Term& sizes);
Term shaped_like(const Term& value, const Term& other);
/// As a list of all its elements.
Term flattened(const Term& value);
/// An operand of one element, with rank 0.
Term as_scalar(const Term& value);

Term unsqueezed(const Term& value, const Integers& axes);
/// The same order of axes, but for `count` of them, which move from position `from` to position `to`.
Term with_axes_moved(const Term& value, std::int64_t from, std::int64_t to, std::int64_t count = 1);
Term summed(const Term& value, const Integers& axes, bool keeps_axes);

Term filled(const Term& sizes, DType dtype, double number);
inline Term zeros_like(const Term& value) { return filled(sizes_of(value), value.dtype(), 0); }
inline Term ones_like(const Term& value) { return filled(sizes_of(value), value.dtype(), 1); }

inline Term operator-(const Term& value) { return value.then("Neg"); }
inline Term equals(const Term& left, const Term& right) { return left.then("Equal", {right}); }
inline Term is_zero(const Term& value) { return equals(value, value.number(0)); }
/// The value where the condition holds, and elsewhere 0, even in the place of a NaN.
inline Term only_where(const Term& condition, const Term& value) { return where(condition, value, value.number(0)); }
/// With 1 in the place of each 0, so that it can divide.
inline Term or_one(const Term& value) { return where(is_zero(value), value.number(1), value); }

/// Sums the gradient of a result over the axes along which `operand` was broadcast to it.
Term unbroadcast(const Term& gradient, const Term& operand);
/// The same for the leading axes alone: the last `kept` are those of the operand already.
Term unbroadcast_leading(const Term& gradient, const Term& operand, std::int64_t kept);

/// Zeros like `target`, to whose element `places[i...]` each `values[i...]` is added. The elements are counted in
/// row-major order from 1, and a value whose place is 0 is dropped.
Term added_at(const Term& target, const Term& places, const Term& values);

}  // namespace tenon::derivatives
