// Broadcasting, and what each element-wise operator does to contents.
#include "shape_inference/rules/math/elementwise.hpp"

#include <cmath>
#include <span>
#include <vector>

#include "shape_inference/rules/math/contents.hpp"
#include "shape_inference/rules/math/operands.hpp"
#include "shape_inference/rules/nn/operands.hpp"

namespace tenon::rules {
namespace {

using Operands = std::span<const Dim>;

/// Higher powers of a size make long expressions, and are of no use in a shape.
constexpr std::int64_t largest_carried_exponent = 4;

Shape broadcast_inputs(Rule& rule) {
  Shape shape = rule.shape(0);
  for (std::size_t input = 1; input < rule.input_count(); ++input) {
    shape = rule.broadcast(shape, rule.shape(input));
  }
  rule.set_shape(0, shape);
  return shape;
}

void compute(Rule& rule, const ElementFormula& formula) { carry_elementwise(rule, broadcast_inputs(rule), formula); }

void fold(Rule& rule, Dim (*step)(const Dim&, const Dim&)) {
  compute(rule, [step](Operands x) {
    Dim result = x[0];
    for (const Dim& next : x.subspan(1)) {
      result = step(result, next);
    }
    return result;
  });
}

/// Exporters often hold a size as a float constant, and cast it where a shape needs it.
void carry_truncated_constant(Rule& rule) {
  const ConstantPtr& constant = rule.type(0).constant;
  if (!constant || constant->count() > most_carried_elements) {
    return;
  }
  std::vector<Dim> contents;
  for (const double value : constant->doubles()) {
    if (std::isnan(value) || std::abs(value) >= 0x1p63) {
      return;
    }
    contents.emplace_back(static_cast<std::int64_t>(value));
  }
  rule.set_contents(0, std::move(contents));
}

}  // namespace

void elementwise(Rule& rule) { broadcast_inputs(rule); }

void add(Rule& rule) {
  compute(rule, [](Operands x) { return x[0] + x[1]; });
}

void subtract(Rule& rule) {
  compute(rule, [](Operands x) { return x[0] - x[1]; });
}

void multiply(Rule& rule) {
  compute(rule, [](Operands x) { return x[0] * x[1]; });
}

void divide(Rule& rule) {
  compute(rule, [&rule](Operands x) { return truncated_quotient(rule, x[0], x[1]); });
}

void mod(Rule& rule) {
  const bool follows_dividend = rule.attributes().flag("fmod");
  compute(rule, [&](Operands x) -> std::optional<Dim> {
    const std::optional<Dim> quotient = truncated_quotient(rule, x[0], x[1]);
    if (!quotient) {
      return std::nullopt;
    }
    return follows_dividend ? x[0] - (*quotient * x[1]) : modulo(x[0], x[1]);
  });
}

void power(Rule& rule) {
  compute(rule, [](Operands x) -> std::optional<Dim> {
    if (!x[1].is_constant() || x[1].constant() < 0 || x[1].constant() > largest_carried_exponent) {
      return std::nullopt;
    }
    return product(Shape(static_cast<std::size_t>(x[1].constant()), x[0]));
  });
}

void negate(Rule& rule) {
  compute(rule, [](Operands x) { return -x[0]; });
}

void absolute(Rule& rule) {
  compute(rule, [](Operands x) { return max(x[0], -x[0]); });
}

void sign(Rule& rule) {
  compute(rule, [](Operands x) { return max(min(x[0], 1), -1); });
}

void relu(Rule& rule) {
  compute(rule, [](Operands x) { return max(x[0], 0); });
}

void minimum(Rule& rule) { fold(rule, min); }
void maximum(Rule& rule) { fold(rule, max); }
void equals(Rule& rule) { fold(rule, is_equal); }
void less(Rule& rule) { fold(rule, is_less); }

void less_or_equal(Rule& rule) {
  compute(rule, [](Operands x) { return 1 - is_less(x[1], x[0]); });
}

void greater(Rule& rule) {
  compute(rule, [](Operands x) { return is_less(x[1], x[0]); });
}

void greater_or_equal(Rule& rule) {
  compute(rule, [](Operands x) { return 1 - is_less(x[0], x[1]); });
}

void differs(Rule& rule) {
  compute(rule, [](Operands x) { return 1 - is_equal(x[0], x[1]); });
}

void logical_not(Rule& rule) {
  compute(rule, [](Operands x) { return 1 - x[0]; });
}

void where(Rule& rule) {
  compute(rule, [](Operands x) { return select(x[0], x[1], x[2]); });
}

void clip(Rule& rule) {
  require_single(rule, 1, "min");
  require_single(rule, 2, "max");
  rule.set_shape(0, rule.shape(0));
  carry_elementwise(rule, rule.shape(0), [&rule](Operands x) {
    const Dim raised = rule.has_input(1) ? max(x[0], x[1]) : x[0];
    return rule.has_input(2) ? min(raised, x.back()) : raised;
  });
}

void cast(Rule& rule) {
  const DType target = dtype_attribute(rule, "to");
  for (const DType dtype : {rule.dtype(0), target}) {
    if (dtype == DType::complex64 || dtype == DType::complex128) {
      invalid("there is no cast from {} to {}", rule.dtype(0), target);
    }
  }
  rule.set_dtype(0, target);
  const Shape shape = broadcast_inputs(rule);
  if (target == DType::boolean) {
    carry_elementwise(rule, shape, [](Operands x) { return 1 - is_equal(x[0], 0); });
  } else if (is_integer(target) && is_arithmetic_float(rule.dtype(0))) {
    carry_truncated_constant(rule);
  } else if (is_integer(target)) {
    carry_elementwise(rule, shape, [](Operands x) { return x[0]; });
  }
}

void gated_activation(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  require_shape(rule, "B", 1, rule.shape(0));
}

void prelu(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  rule.require_broadcast_to("slope", rule.shape(1), rule.shape(0));
}

}  // namespace tenon::rules
