// The nodes that formulas make.
#include "core/ops/math/term.hpp"

#include <utility>

namespace tenon::math {

Term Term::then(std::string op, const std::vector<Term>& others, Attributes attributes) const {
  std::vector<ValueId> inputs{value_};
  for (const Term& other : others) {
    inputs.push_back(other.id());
  }
  return {*builder_, builder_->op(std::move(op), std::move(inputs), std::move(attributes))};
}

Term Term::widened() const {
  return is_float(dtype()) ? Term(*builder_, widen(*builder_, value_)) : as(DType::float64);
}

Term operator+(const Term& left, const Term& right) { return left.then("Add", {right}); }
Term operator-(const Term& left, const Term& right) { return left.then("Sub", {right}); }
Term operator*(const Term& left, const Term& right) { return left.then("Mul", {right}); }
Term operator/(const Term& left, const Term& right) { return left.then("Div", {right}); }
Term operator+(const Term& left, double right) { return right == 0 ? left : left + left.number(right); }
Term operator-(const Term& left, double right) { return right == 0 ? left : left - left.number(right); }
Term operator*(double left, const Term& right) { return left == 1 ? right : right * right.number(left); }
Term operator/(const Term& left, double right) { return right == 1 ? left : left / left.number(right); }
Term operator<(const Term& left, double right) { return left.then("Less", {left.number(right)}); }
Term operator>(const Term& left, double right) { return left.then("Greater", {left.number(right)}); }

Term where(const Term& condition, const Term& if_true, const Term& if_false) {
  return condition.then("Where", {if_true, if_false});
}

Decomposition formula(Term (*compute)(const Term& x, const Node& node)) {
  return [compute](Builder& builder, const Node& node) -> std::vector<ValueId> {
    const Term x(builder, node.input(0));
    const Term result = compute(x, node).as(x.dtype());
    return {result.id() == x.id() ? x.then("Identity").id() : result.id()};
  };
}

}  // namespace tenon::math
