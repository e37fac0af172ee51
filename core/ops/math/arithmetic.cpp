// Element-wise arithmetic, comparisons, logic and elementary functions.
#include "core/ops/math/families.hpp"
#include "core/ops/math/old_forms.hpp"
#include "core/ops/math/term.hpp"
#include "shape_inference/rules/math/elementwise.hpp"

namespace tenon::math {
namespace {

constexpr std::string_view unary_float = "X: T -> Y: T where T: float";
constexpr std::string_view unary_number = "X: T -> Y: T where T: number";
constexpr std::string_view binary_number = "A: T, B: T -> C: T where T: number";
constexpr std::string_view comparison = "A: T, B: T -> C: bool where T: number";
constexpr std::string_view logic = "A: bool, B: bool -> C: bool";
constexpr std::string_view float_test = "X: float|float8 -> Y: bool";

/// A binary operator that is older than NumPy's broadcasting in ONNX.
Define define_old_binary(OpRegistry& registry, const char* name, std::string_view signature, ShapeRule rule) {
  return registry.define(name, signature)
      .upgrade(6, drop_consumed_inputs)
      .upgrade(7, drop_broadcast_attributes)
      .rule(std::move(rule));
}

Term total(const Term& first, const Node& node) {
  Term sum = first.widened();
  for (std::size_t input = 1; input < node.inputs.size(); ++input) {
    sum = sum + Term(first.builder(), node.input(input)).widened();
  }
  return sum;
}

Term mean(const Term& first, const Node& node) { return total(first, node) / static_cast<double>(node.inputs.size()); }

void define_unary(OpRegistry& registry) {
  for (const char* name : {"Ceil", "Exp", "Floor", "Log", "Reciprocal", "Sqrt"}) {
    registry.define(name, unary_float).upgrade(6, drop_consumed_inputs).rule(rules::elementwise);
  }
  for (const char* name : {"Acos", "Asin", "Atan", "Cos", "Sin", "Tan"}) {
    registry.define(name, unary_float, 7).rule(rules::elementwise);
  }
  for (const char* name : {"Acosh", "Asinh", "Atanh", "Cosh", "Erf", "Sinh"}) {
    registry.define(name, unary_float, 9).rule(rules::elementwise);
  }
  for (const char* name : {"Expm1", "Log1p"}) {
    registry.define(name, unary_float, 29).rule(rules::elementwise);
  }
  registry.define("Round", unary_float, 11).rule(rules::elementwise);
  registry.define("Abs", unary_number).upgrade(6, drop_consumed_inputs).rule(rules::absolute);
  registry.define("Neg", "X: T -> Y: T where T: float|signed").upgrade(6, drop_consumed_inputs).rule(rules::negate);
  registry.define("Sign", unary_number, 9).rule(rules::sign);
  registry.define("IsNaN", float_test, 9).rule(rules::elementwise);
  registry.define("IsInf", float_test, 10)
      .attribute("detect_negative", 1)
      .attribute("detect_positive", 1)
      .rule(rules::elementwise);
}

void define_binary(OpRegistry& registry) {
  define_old_binary(registry, "Add", binary_number, rules::add);
  define_old_binary(registry, "Sub", binary_number, rules::subtract);
  define_old_binary(registry, "Mul", binary_number, rules::multiply);
  define_old_binary(registry, "Div", binary_number, rules::divide)
      .form("Integer division rounds toward zero, and a divisor of 0 is an error.");
  define_old_binary(registry, "Pow", "X: T, Y: number -> Z: T where T: float|int32|int64", rules::power);
  registry.define("Mod", binary_number, 10)
      .attribute("fmod", 0)
      .rule(rules::mod)
      .form("`fmod` is 1 for floats. An integer divisor of 0 is an error.")
      .revision("`fmod` may be 0 for floats, whose result then has the divisor's sign, even if it is zero.",
                [](const Builder& types, const Node& node) {
                  return is_float(types.dtype(node.output())) && !node.attributes.flag("fmod");
                });
}

void define_variadic(OpRegistry& registry) {
  constexpr std::string_view numbers = "data...: T -> result: T where T: number";
  constexpr std::string_view floats = "data...: T -> result: T where T: float";
  registry.define("Min", numbers).upgrade(6, drop_consumed_inputs).rule(rules::minimum);
  registry.define("Max", numbers).upgrade(6, drop_consumed_inputs).rule(rules::maximum);
  registry.define("Sum", floats)
      .upgrade(6, drop_consumed_inputs)
      .rule(rules::elementwise)
      .decomposition(formula(total));
  registry.define("Mean", floats)
      .upgrade(6, drop_consumed_inputs)
      .rule(rules::elementwise)
      .decomposition(formula(mean));
}

void define_logic(OpRegistry& registry) {
  define_old_binary(registry, "Equal", "A: T, B: T -> C: bool where T: number|bool|string", rules::equals);
  define_old_binary(registry, "Less", comparison, rules::less);
  define_old_binary(registry, "Greater", comparison, rules::greater);
  registry.define("LessOrEqual", comparison, 12).rule(rules::less_or_equal);
  registry.define("GreaterOrEqual", comparison, 12).rule(rules::greater_or_equal);
  define_old_binary(registry, "And", logic, rules::minimum);
  define_old_binary(registry, "Or", logic, rules::maximum);
  define_old_binary(registry, "Xor", logic, rules::differs);
  registry.define("Not", "X: bool -> Y: bool").rule(rules::logical_not);
  registry
      .define("Where",
              "condition: bool, X: T, Y: T -> output: T where T: number|float8|bool|string|complex64|complex128", 9)
      .rule(rules::where);
}

void define_bitwise(OpRegistry& registry) {
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    registry.define(name, "A: T, B: T -> C: T where T: int", 18).rule(rules::elementwise);
  }
  registry.define("BitwiseNot", "X: T -> Y: T where T: int", 18).rule(rules::elementwise);
  registry.define("BitShift", "X: T, Y: T -> Z: T where T: int", 11)
      .required("direction", TENON_ATTRIBUTE_STRING)
      .rule([](Rule& rule) {
        const std::string& direction = rule.attributes().text("direction");
        if (direction != "LEFT" && direction != "RIGHT") {
          invalid("direction must be LEFT or RIGHT, got \"{}\"", direction);
        }
        rules::elementwise(rule);
      })
      .form("A shift by the type's width or more gives 0.")
      .revision("Signed operands. A right shift extends the sign, and a negative shift counts as a very large one.",
                [](const Builder& types, const Node& node) { return is_signed(types.dtype(node.output())); });
}

}  // namespace

void define_arithmetic(OpRegistry& registry) {
  define_unary(registry);
  define_binary(registry);
  define_variadic(registry);
  define_logic(registry);
  define_bitwise(registry);
}

}  // namespace tenon::math
