#include "core/passes/formula_reader.hpp"

#include <algorithm>
#include <cmath>

namespace tenon {

const Node* FormulaReader::claim(std::size_t number, std::string_view op) {
  if (number >= nodes_->size() || !(*is_free_)[number] || editor_->is_replaced(number) || !(*nodes_)[number]->is(op)) {
    return nullptr;
  }
  if (std::ranges::find(members_, number) == members_.end()) {
    members_.push_back(number);
  }
  return (*nodes_)[number];
}

const Node* FormulaReader::sole_consumer(ValueId value, std::string_view op) {
  const std::span<const std::size_t> consumers = editor_->consumers(value);
  return consumers.size() == 1 && !editor_->is_result(value) ? claim(consumers[0], op) : nullptr;
}

std::optional<double> FormulaReader::scalar(ValueId value) const {
  const ConstantPtr& constant = type(value).constant;
  const bool is_number =
      constant && constant->count() == 1 && is_float(constant->dtype()) && bits_of(constant->dtype()) >= 16;
  return is_number ? std::optional(constant->doubles()[0]) : std::nullopt;
}

bool FormulaReader::is_near(double given, double wanted, DType dtype) {
  // A few roundings of the type: a constant is often the product of two rounded ones.
  const double tolerance = dtype == DType::float16 ? 1e-3 : 5e-7;
  return std::abs(given - wanted) <= tolerance * std::abs(wanted);
}

bool FormulaReader::unscale(ValueId& value, double& factor) {
  FormulaReader attempt = *this;
  const Node* product = attempt.producer(value, "Mul");
  const Node* node = product != nullptr ? product : attempt.producer(value, "Div");
  if (node == nullptr) {
    return false;
  }
  const std::size_t side = product != nullptr && scalar(node->input(0)) ? 0 : 1;
  const std::optional<double> number = scalar(node->input(side));
  const ValueId operand = node->input(1 - side);
  if (!number || *number == 0 || type(operand).shape != type(value).shape) {
    return false;
  }
  factor = product != nullptr ? factor * *number : factor / *number;
  value = operand;
  *this = std::move(attempt);
  return true;
}

}  // namespace tenon
