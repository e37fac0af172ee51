// The loops on float64, and on the integers and booleans that build masks and positions. The compiler vectorises them.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>

#include "simd/loops.hpp"

namespace tenon::cpu {
namespace {

/// A boolean as it is stored. Any byte but 0 is true, and results are 0 or 1.
using Flag = std::uint8_t;

template <typename Operand, typename Result, typename Function>
void unary(const Arrays& arrays) {
  const auto* x = static_cast<const Operand*>(arrays.operands[0]);
  std::transform(x, x + arrays.count, static_cast<Result*>(arrays.result),
                 [](Operand value) { return static_cast<Result>(Function()(value)); });
}

template <typename Operand, typename Result, typename Function>
void binary(const Arrays& arrays) {
  const auto* x = static_cast<const Operand*>(arrays.operands[0]);
  const auto* y = static_cast<const Operand*>(arrays.operands[1]);
  std::transform(x, x + arrays.count, y, static_cast<Result*>(arrays.result), Function());
}

template <typename Element>
void where(const Arrays& arrays) {
  const auto* condition = static_cast<const Flag*>(arrays.operands[0]);
  const auto* when_true = static_cast<const Element*>(arrays.operands[1]);
  const auto* when_false = static_cast<const Element*>(arrays.operands[2]);
  auto* result = static_cast<Element*>(arrays.result);
  const std::int64_t count = arrays.count;
  for (std::int64_t index = 0; index < count; ++index) {
    const Element first = when_true[index];
    const Element second = when_false[index];
    result[index] = condition[index] != 0 ? first : second;
  }
}

template <typename Integer>
void clip(const Arrays& arrays) {
  const auto* x = static_cast<const Integer*>(arrays.operands[0]);
  const auto* lowest = static_cast<const Integer*>(arrays.operands[1]);
  const auto* highest = static_cast<const Integer*>(arrays.operands[2]);
  auto* result = static_cast<Integer*>(arrays.result);
  const std::int64_t count = arrays.count;
  for (std::int64_t index = 0; index < count; ++index) {
    result[index] = std::min(std::max(x[index], lowest[index]), highest[index]);
  }
}

struct Row {
  std::string_view name;
  Loop loop;
};

Loop find(std::initializer_list<Row> rows, std::string_view name) {
  const Row* const row = std::find_if(rows.begin(), rows.end(), [&](const Row& entry) { return entry.name == name; });
  return row != rows.end() ? row->loop : nullptr;
}

template <typename Number>
Loop ordered_loop(std::string_view name) {
  return find({{"Equal", binary<Number, Flag, std::equal_to<>>},
               {"Greater", binary<Number, Flag, std::greater<>>},
               {"GreaterOrEqual", binary<Number, Flag, std::greater_equal<>>},
               {"Less", binary<Number, Flag, std::less<>>},
               {"LessOrEqual", binary<Number, Flag, std::less_equal<>>},
               {"Where", where<Number>}},
              name);
}

template <typename Integer>
Loop integer_loop(std::string_view name) {
  using Wrapping = std::make_unsigned_t<Integer>;
  using Larger = decltype([](Integer x, Integer y) { return std::max(x, y); });
  using Smaller = decltype([](Integer x, Integer y) { return std::min(x, y); });
  using Magnitude = decltype([](Integer x) { return x < 0 ? -static_cast<Wrapping>(x) : static_cast<Wrapping>(x); });
  using Sign = decltype([](Integer x) { return std::clamp<Integer>(x, -1, 1); });
  const Loop loop = find({{"Abs", unary<Integer, Wrapping, Magnitude>},
                          {"Add", binary<Wrapping, Wrapping, std::plus<>>},
                          {"Clip", clip<Integer>},
                          {"Max", binary<Integer, Integer, Larger>},
                          {"Min", binary<Integer, Integer, Smaller>},
                          {"Mul", binary<Wrapping, Wrapping, std::multiplies<>>},
                          {"Neg", unary<Wrapping, Wrapping, std::negate<>>},
                          {"Sign", unary<Integer, Integer, Sign>},
                          {"Sub", binary<Wrapping, Wrapping, std::minus<>>}},
                         name);
  return loop != nullptr ? loop : ordered_loop<Integer>(name);
}

Loop float64_loop(std::string_view name) {
  using Magnitude = decltype([](double x) { return std::abs(x); });
  using Root = decltype([](double x) { return std::sqrt(x); });
  const Loop loop = find({{"Abs", unary<double, double, Magnitude>},
                          {"Add", binary<double, double, std::plus<>>},
                          {"Div", binary<double, double, std::divides<>>},
                          {"Mul", binary<double, double, std::multiplies<>>},
                          {"Neg", unary<double, double, std::negate<>>},
                          {"Sqrt", unary<double, double, Root>},
                          {"Sub", binary<double, double, std::minus<>>}},
                         name);
  return loop != nullptr ? loop : ordered_loop<double>(name);
}

Loop logical_loop(std::string_view name) {
  return find({{"And", binary<Flag, Flag, std::logical_and<>>},
               {"Equal", binary<Flag, Flag, std::equal_to<bool>>},
               {"Not", unary<Flag, Flag, std::logical_not<>>},
               {"Or", binary<Flag, Flag, std::logical_or<>>},
               {"Where", where<Flag>},
               {"Xor", binary<Flag, Flag, std::not_equal_to<bool>>}},
              name);
}

/// Rounds toward zero and saturates. NaN gives 0.
struct ToInteger {
  std::int64_t operator()(std::floating_point auto x) const {
    using Limits = std::numeric_limits<std::int64_t>;
    if (std::abs(x) < 0x1p63F) {
      return static_cast<std::int64_t>(x);
    }
    if (std::isnan(x)) {
      return 0;
    }
    return x < 0 ? Limits::min() : Limits::max();
  }
};

using NonZero = decltype([](auto x) { return x != 0; });

/// `Read` gives the number that an element stands for.
template <typename From, typename Read = std::identity>
Loop cast_from(DType to) {
  if (to == DType::boolean) {
    return unary<From, Flag, NonZero>;
  }
  if (to == DType::float32 || to == DType::float64) {
    return to == DType::float32 ? unary<From, float, Read> : unary<From, double, Read>;
  }
  using AsInteger = std::conditional_t<std::is_integral_v<From>, Read, ToInteger>;
  if (to == DType::int32) {
    return unary<From, std::int32_t, AsInteger>;
  }
  return to == DType::int64 ? unary<From, std::int64_t, AsInteger> : nullptr;
}

}  // namespace

Loop typed_loop(std::string_view name, DType dtype) {
  using IsNaN = decltype([](float x) { return std::isnan(x); });
  switch (dtype) {
    case DType::boolean: return logical_loop(name);
    case DType::int32: return integer_loop<std::int32_t>(name);
    case DType::int64: return integer_loop<std::int64_t>(name);
    case DType::float32: return name == "IsNaN" ? unary<float, Flag, IsNaN> : ordered_loop<float>(name);
    case DType::float64: return float64_loop(name);
    default: return nullptr;
  }
}

Loop cast_loop(DType from, DType to) {
  switch (from) {
    case DType::boolean: return cast_from<Flag, NonZero>(to);
    case DType::uint8: return cast_from<std::uint8_t>(to);
    case DType::int32: return cast_from<std::int32_t>(to);
    case DType::int64: return cast_from<std::int64_t>(to);
    case DType::float32: return cast_from<float>(to);
    case DType::float64: return cast_from<double>(to);
    default: return nullptr;
  }
}

}  // namespace tenon::cpu
