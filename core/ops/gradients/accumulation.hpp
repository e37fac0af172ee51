// How gradients are masked, and summed back over broadcasts and repeated indices.
#pragma once

#include <cstdint>

#include "core/ops/gradients/backward.hpp"
#include "core/ops/math/shaping.hpp"

namespace tenon::derivatives {

using math::joined;
using math::Term;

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
