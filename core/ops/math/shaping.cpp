#include "core/ops/math/shaping.hpp"

namespace tenon::math {

std::optional<Integers> numbers_in(const Term& value) {
  const ValueType type = value.builder().type(value.id());
  return type.contents ? constants_of(*type.contents) : std::nullopt;
}

Term sizes_of(const Term& value) { return value.then("Shape"); }

Term sizes_of(const Term& value, std::int64_t first, std::int64_t end) {
  return value.then("Shape", {}, {{"start", first}, {"end", end}});
}

Term joined(const std::vector<Term>& lists) {
  return lists.front().then("Concat", {lists.begin() + 1, lists.end()}, {{"axis", 0}});
}

Term reshaped(const Term& value, const Term& sizes) {
  return {value.builder(), reshape_to(value.builder(), value.id(), {sizes.id()})};
}

Term shaped_like(const Term& value, const Term& other) {
  const std::optional<Shape> shape = value.builder().type(value.id()).shape;
  return shape && shape == other.builder().type(other.id()).shape ? value : reshaped(value, sizes_of(other));
}

Term flattened(const Term& value) { return reshaped(value, unsqueezed(value.then("Size"), {0})); }

Term as_rows(const Term& value) { return value.then("Flatten", {}, {{"axis", -1}}); }

Term as_scalar(const Term& value) { return rank_of(value) == 0 ? value : reshaped(value, value.integers({})); }

Term unsqueezed(const Term& value, const Integers& axes) {
  return {value.builder(), unsqueeze(value.builder(), value.id(), axes)};
}

Term with_axes_moved(const Term& value, std::int64_t from, std::int64_t to, std::int64_t count) {
  if (from == to || count == 0) {
    return value;
  }
  const Integers moved = axes_between(from, from + count);
  Integers order = axes_between(0, rank_of(value));
  order.erase(order.begin() + from, order.begin() + from + count);
  order.insert(order.begin() + to, moved.begin(), moved.end());
  return value.then("Transpose", {}, {{"perm", order}});
}

Term summed(const Term& value, const Integers& axes, bool keeps_axes) {
  return axes.empty() ? value : value.then("ReduceSum", {value.integers(axes)}, {{"keepdims", keeps_axes ? 1 : 0}});
}

Term filled(const Term& sizes, DType dtype, double number) {
  // More backends have Expand than ConstantOfShape.
  return Term(sizes.builder(), sizes.builder().scalar(number, dtype)).then("Expand", {sizes});
}

}  // namespace tenon::math
