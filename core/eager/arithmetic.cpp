#include "tenon/arithmetic.hpp"

#include "core/eager/array_state.hpp"

namespace tenon {
namespace {

Array update(std::string_view op, const Array& left, const Array& right) {
  Output output{left, Write::in_place};
  call_into({&output, 1}, op, {left, right});
  return std::move(output.array);
}

Array integers_like(const Array& like, const std::vector<std::int64_t>& values) {
  return constant_array(Constant::from_integers(DType::int64, {std::ssize(values)}, values), like.device());
}

Array reduce(std::string_view op, const Array& array, const std::vector<std::int64_t>& axes, bool keeps_axes) {
  return call(op, {array, axes.empty() ? Array() : integers_like(array, axes)}, {{"keepdims", keeps_axes}});
}

}  // namespace

Array operator+(const Array& left, const Array& right) { return call("Add", {left, right}); }
Array operator-(const Array& left, const Array& right) { return call("Sub", {left, right}); }
Array operator*(const Array& left, const Array& right) { return call("Mul", {left, right}); }
Array operator/(const Array& left, const Array& right) { return call("Div", {left, right}); }
Array operator-(const Array& array) { return call("Neg", {array}); }

Array operator+=(const Array& left, const Array& right) { return update("Add", left, right); }
Array operator-=(const Array& left, const Array& right) { return update("Sub", left, right); }
Array operator*=(const Array& left, const Array& right) { return update("Mul", left, right); }
Array operator/=(const Array& left, const Array& right) { return update("Div", left, right); }

Array matmul(const Array& left, const Array& right) { return call("MatMul", {left, right}); }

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
