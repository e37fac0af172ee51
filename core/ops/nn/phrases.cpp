// Short runs of nodes that recur in decompositions.
#include "core/ops/nn/phrases.hpp"

#include <utility>

namespace tenon::nn {

ValueId size_of(Builder& builder, ValueId value, std::int64_t axis) {
  return builder.op("Shape", {value}, {{"start", axis}, {"end", axis + 1}});
}

ValueId reshape_to(Builder& builder, ValueId value, std::vector<ValueId> sizes) {
  const ValueId shape = sizes.size() == 1 ? sizes[0] : builder.op("Concat", std::move(sizes), {{"axis", 0}});
  return builder.op("Reshape", {value, shape}, {{"allowzero", 1}});
}

ValueId unsqueeze(Builder& builder, ValueId value, const Integers& axes) {
  return axes.empty() ? value : builder.op("Unsqueeze", {value, builder.integers(axes)});
}

ValueId slice(Builder& builder, ValueId value, std::int64_t axis, ValueId begin, ValueId end) {
  return builder.op("Slice", {value, begin, end, builder.integers({axis})});
}

ValueId widen(Builder& builder, ValueId value) {
  return builder.dtype(value) == DType::float64 ? value : builder.cast(value, DType::float32);
}

Integers axes_between(std::int64_t first, std::int64_t end) {
  Integers axes;
  for (std::int64_t axis = first; axis < end; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace tenon::nn
