// Shorthands for the nodes and constants that decompositions make most.
#include "core/ops/builder.hpp"

namespace tenon {

ValueId Builder::op(std::string name, std::vector<ValueId> inputs, Attributes attributes) {
  return ops(std::move(name), std::move(inputs), 1, std::move(attributes)).front();
}

std::vector<ValueId> Builder::ops(std::string name, std::vector<ValueId> inputs, std::size_t output_count,
                                  Attributes attributes) {
  return add({.op = std::move(name), .inputs = std::move(inputs), .attributes = std::move(attributes)}, output_count);
}

ValueId Builder::integers(const Integers& values) {
  return constant(Constant::from_integers(DType::int64, {static_cast<std::int64_t>(values.size())}, values));
}

ValueId Builder::scalar(double value, DType dtype) { return constant(Constant::from_doubles(dtype, {}, {&value, 1})); }

ValueId Builder::cast(ValueId value, DType dtype) {
  return this->dtype(value) == dtype ? value : op("Cast", {value}, {{"to", static_cast<std::int64_t>(dtype)}});
}

Shape Builder::shape(ValueId value) const {
  std::optional<Shape> known = type(value).shape;
  if (!known) {
    throw CannotTell{};
  }
  return std::move(*known);
}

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

}  // namespace tenon
