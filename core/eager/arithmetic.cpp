#include "tenon/arithmetic.hpp"

#include <array>

#include "core/eager/inline_call.hpp"

namespace tenon {
namespace {

/// The same array, with no count of references: a shortcut keeps none of its inputs.
Array unowned(const Array& array) {
  return ArrayAccess::wrap({std::shared_ptr<ArrayState>(), ArrayAccess::shared_state(array).get()});
}

Array binary(std::string_view op, const Array& left, const Array& right, Output output = {}) {
  if (!try_shortcut(op, std::array{unowned(left), unowned(right)}, output)) {
    call_into({&output, 1}, op, {left, right});
  }
  return std::move(output.array);
}

Array integers_like(const Array& like, const std::vector<std::int64_t>& values) {
  return constant_array(Constant::from_integers(DType::int64, {std::ssize(values)}, values), like.device());
}

Array reduce(std::string_view op, const Array& array, const std::vector<std::int64_t>& axes, bool keeps_axes) {
  const NamedAttributes attributes{{"keepdims", keeps_axes}};
  return axes.empty() ? call(op, {array}, attributes) : call(op, {array, integers_like(array, axes)}, attributes);
}

}  // namespace

Array operator+(const Array& left, const Array& right) { return binary("Add", left, right); }
Array operator-(const Array& left, const Array& right) { return binary("Sub", left, right); }
Array operator*(const Array& left, const Array& right) { return binary("Mul", left, right); }
Array operator/(const Array& left, const Array& right) { return binary("Div", left, right); }
Array operator-(const Array& array) { return call("Neg", {array}); }

Array operator+=(const Array& left, const Array& right) { return binary("Add", left, right, {left, Write::in_place}); }
Array operator-=(const Array& left, const Array& right) { return binary("Sub", left, right, {left, Write::in_place}); }
Array operator*=(const Array& left, const Array& right) { return binary("Mul", left, right, {left, Write::in_place}); }
Array operator/=(const Array& left, const Array& right) { return binary("Div", left, right, {left, Write::in_place}); }

Array matmul(const Array& left, const Array& right) { return binary("MatMul", left, right); }

Array relu(const Array& array) { return call("Relu", {array}); }

Array cast(const Array& array, DType dtype) { return call("Cast", {array}, {{"to", dtype}}); }

Array reshape(const Array& array, const std::vector<std::int64_t>& shape) {
  return call("Reshape", {array, integers_like(array, shape)}, {{"allowzero", 1}});
}

Array transpose(const Array& array, const std::vector<std::int64_t>& order) {
  return order.empty() ? call("Transpose", {array}) : call("Transpose", {array}, {{"perm", order}});
}

Array sum(const Array& array, const std::vector<std::int64_t>& axes, bool keeps_axes) {
  return reduce("ReduceSum", array, axes, keeps_axes);
}

Array mean(const Array& array, const std::vector<std::int64_t>& axes, bool keeps_axes) {
  return reduce("ReduceMean", array, axes, keeps_axes);
}

}  // namespace tenon
