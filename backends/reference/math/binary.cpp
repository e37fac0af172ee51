// Arithmetic, comparisons, logic and selection on operands that broadcast.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"
#include "math/strings.hpp"
#include "tenon/kit/broadcast.hpp"

namespace tenon::reference::math {
namespace {

using Bits = std::uint64_t;

/// Has the sign of the dividend, as in C.
template <Wide T>
T truncated_remainder(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return plus(x, negated(times(quotient(x, y), y)));
  } else {
    return std::fmod(x, y);
  }
}

/// Has the sign of the divisor, as in Python.
template <Wide T>
T floored_remainder(T x, T y) {
  const T remainder = truncated_remainder(x, y);
  if (remainder == 0) {
    return static_cast<T>(std::copysign(0.0, static_cast<double>(y)));
  }
  return is_negative(remainder) != is_negative(y) ? plus(remainder, y) : remainder;
}

Bits natural_power(Bits base, Bits exponent) {
  Bits result = 1;
  for (; exponent != 0; exponent /= 2) {
    result *= exponent % 2 != 0 ? base : 1;
    base *= base;
  }
  return result;
}

/// A negative power is truncated as a quotient is.
std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  const std::int64_t factor = exponent < 0 ? quotient<std::int64_t>(1, base) : base;
  return static_cast<std::int64_t>(natural_power(factor, magnitude(exponent)));
}

void power(const kit::Call& call) {
  if (is_float(call.input(0).dtype()) || is_float(call.input(1).dtype())) {
    fold_inputs<double>(call, [](double x, double y) { return std::pow(x, y); });
  } else if (is_unsigned(call.input(1).dtype())) {
    fold_inputs<Bits>(call, natural_power);
  } else {
    fold_inputs<std::int64_t>(call, integer_power);
  }
}

void mod(const kit::Call& call) {
  if (call.node().flag("fmod")) {
    fold_any(call, [](auto x, auto y) { return truncated_remainder(x, y); });
  } else {
    fold_any(call, [](auto x, auto y) { return floored_remainder(x, y); });
  }
}

void mean(const kit::Call& call) {
  for_each_chunk(call, [&](Chunk chunk) {
    Doubles means(chunk.count);
    for (std::size_t input = 0; input < call.input_count(); ++input) {
      const Doubles values = read_broadcast<double>(call, input, chunk);
      for (std::size_t index = 0; index < values.size(); ++index) {
        means[index] += values[index] / static_cast<double>(call.input_count());
      }
    }
    write<double>(call.output(), chunk.first, means);
  });
}

void equal(const kit::Call& call) {
  if (call.input(0).dtype() != DType::string) {
    fold_any(call, []<Wide T>(T x, T y) -> T { return x == y; });
    return;
  }
  const kit::Broadcast<2> walk(call.output().shape(), {call.input(0).shape(), call.input(1).shape()});
  for (std::int64_t position = 0; position < walk.count(); ++position) {
    const auto [left, right] = walk.offsets(position);
    call.output().data<bool>()[position] = text_at(call.input(0), left) == text_at(call.input(1), right);
  }
}

/// A negative number of places reads as a very large one, which shifts everything out.
void shift(const kit::Call& call) {
  if (call.node().text("direction") == "LEFT") {
    fold_inputs<Bits>(call, [](Bits x, Bits places) { return places < 64 ? x << places : 0; });
  } else if (is_signed(call.output().dtype())) {
    fold_inputs<std::int64_t>(call,
                              [](std::int64_t x, std::int64_t places) { return x >> std::min<Bits>(places, 63); });
  } else {
    fold_inputs<Bits>(call, [](Bits x, Bits places) { return places < 64 ? x >> places : 0; });
  }
}

/// Moves bytes, so it serves strings and complex numbers too.
void where(const kit::Call& call) {
  const kit::Tensor output = call.output();
  const std::int64_t width = bits_of(output.dtype()) / 8;
  const kit::Broadcast<2> walk(output.shape(), {call.input(1).shape(), call.input(2).shape()});
  for_each_chunk(call, [&](Chunk chunk) {
    const Integers conditions = read_broadcast<std::int64_t>(call, 0, chunk);
    for (std::int64_t position = chunk.first; position < chunk.first + chunk.count; ++position) {
      const std::size_t side = conditions[position - chunk.first] != 0 ? 0 : 1;
      const std::byte* chosen = call.input(1 + side).data() + (walk.offsets(position)[side] * width);
      std::memcpy(output.data() + (position * width), chosen, width);
    }
  });
}

/// Adds a kernel from a generic lambda that captures nothing.
template <typename Formula>
void add_fold(kit::Registry& registry, const char* op, Formula /*formula*/) {
  registry.kernel(op, [](const kit::Call& call) { fold_any(call, Formula{}); });
}

void add_bit_fold(kit::Registry& registry, std::initializer_list<const char*> ops, Bits (*formula)(Bits, Bits)) {
  for (const char* op : ops) {
    registry.kernel(op, {.run = [formula](const kit::Call& call) { fold_inputs<Bits>(call, formula); }});
  }
}

/// Each chunk is read before it is written, so a running sum, of gradients say, can stay where it is.
std::unique_ptr<kit::Prepared> prepare_sum(const kit::Preparation& preparation) {
  for (std::size_t input = 0; input < preparation.input_count(); ++input) {
    preparation.allow_in_place(0, input);
  }
  return kit::prepared([](const kit::Call& call) { fold_any(call, [](auto x, auto y) { return plus(x, y); }); });
}

}  // namespace

void add_binary(kit::Registry& registry) {
  registry.kernel("Add", {.prepare = prepare_sum});
  registry.kernel("Sum", {.prepare = prepare_sum});
  add_fold(registry, "Sub", [](auto x, auto y) { return plus(x, negated(y)); });
  add_fold(registry, "Mul", [](auto x, auto y) { return times(x, y); });
  add_fold(registry, "Div", [](auto x, auto y) { return quotient(x, y); });
  add_fold(registry, "Min", [](auto x, auto y) { return smaller(x, y); });
  add_fold(registry, "Max", [](auto x, auto y) { return larger(x, y); });
  add_fold(registry, "PRelu", [](auto x, auto slope) { return is_negative(x) ? times(x, slope) : x; });
  add_fold(registry, "Less", []<Wide T>(T x, T y) -> T { return x < y; });
  add_fold(registry, "LessOrEqual", []<Wide T>(T x, T y) -> T { return x <= y; });
  add_fold(registry, "Greater", []<Wide T>(T x, T y) -> T { return x > y; });
  add_fold(registry, "GreaterOrEqual", []<Wide T>(T x, T y) -> T { return x >= y; });
  add_bit_fold(registry, {"And", "BitwiseAnd"}, [](Bits x, Bits y) { return x & y; });
  add_bit_fold(registry, {"Or", "BitwiseOr"}, [](Bits x, Bits y) { return x | y; });
  add_bit_fold(registry, {"Xor", "BitwiseXor"}, [](Bits x, Bits y) { return x ^ y; });
  registry.kernel("Pow", power);
  registry.kernel({"", "Mod", 2}, mod);
  registry.kernel("Mean", mean);
  registry.kernel("Equal", equal);
  registry.kernel({"", "BitShift", 2}, shift);
  registry.kernel("Where", where);
}

}  // namespace tenon::reference::math
