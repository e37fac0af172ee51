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

ValueId Builder::scalar(double value, DType dtype) { return constant(Constant::from_reals(dtype, {}, {&value, 1})); }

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

}  // namespace tenon
