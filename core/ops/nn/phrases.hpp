// Short runs of nodes that recur in decompositions. Sizes are values, so that they may be symbolic.
#pragma once

#include <cstdint>
#include <vector>

#include "core/ops/builder.hpp"

namespace tenon::nn {

/// One of the value's sizes, as a list of one. The axis is not negative.
ValueId size_of(Builder& builder, ValueId value, std::int64_t axis);
/// Reshapes to the concatenation of some lists of sizes, in which 0 means 0.
ValueId reshape_to(Builder& builder, ValueId value, std::vector<ValueId> sizes);
ValueId unsqueeze(Builder& builder, ValueId value, const Integers& axes);
/// `begin` and `end` are lists of one.
ValueId slice(Builder& builder, ValueId value, std::int64_t axis, ValueId begin, ValueId end);
/// The value as float32, unless it is float64.
ValueId widen(Builder& builder, ValueId value);

/// The axes from `first` up to, but without, `end`.
Integers axes_between(std::int64_t first, std::int64_t end);

}  // namespace tenon::nn
