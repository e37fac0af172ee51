// Arithmetic on numbers, which throws on overflow, and on ranges of numbers, which saturates.
#include "shape_inference/algebra/integers.hpp"

#include <algorithm>
#include <numeric>
#include <string>

#include "tenon/error.hpp"

namespace tenon::algebra {
namespace {

[[noreturn]] void refuse(const char* fault, std::int64_t left, const char* operation, std::int64_t right) {
  throw Error(Status::invalid, fault + std::to_string(left) + operation + std::to_string(right));
}

constexpr const char* overflow = "a size overflows 64 bits: ";
constexpr const char* by_zero = "a size is divided by zero: ";

/// One end of a range. It holds any sum or product of two int64, and beyond those, an infinity.
using End = __int128_t;
constexpr End infinity = (End{1} << 126) + 1;

End low_end(Interval range) { return range.low == lowest ? -infinity : End{range.low}; }
End high_end(Interval range) { return range.high == highest ? infinity : End{range.high}; }
bool is_infinite(End end) { return end == infinity || end == -infinity; }
std::int64_t saturate(End end) { return static_cast<std::int64_t>(std::clamp<End>(end, lowest, highest)); }

End multiply_ends(End left, End right) {
  if (left == 0 || right == 0) {
    return 0;
  }
  if (is_infinite(left) || is_infinite(right)) {
    return (left < 0) == (right < 0) ? infinity : -infinity;
  }
  return left * right;
}

End divide_ends(End dividend, End divisor) {
  const bool is_negative = (dividend < 0) != (divisor < 0);
  if (is_infinite(dividend)) {
    return is_negative ? -infinity : infinity;
  }
  return (dividend / divisor) - (is_negative && dividend % divisor != 0 ? 1 : 0);
}

/// The range of an operation that is monotonic in each operand.
Interval over_corners(Interval left, Interval right, End (*operation)(End, End)) {
  const auto [least, most] =
      std::minmax({operation(low_end(left), low_end(right)), operation(low_end(left), high_end(right)),
                   operation(high_end(left), low_end(right)), operation(high_end(left), high_end(right))});
  return {saturate(least), saturate(most)};
}

std::uint64_t magnitude(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return value < 0 ? 0 - bits : bits;
}

}  // namespace

std::int64_t add(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(left, right, &result)) {
    refuse(overflow, left, " + ", right);
  }
  return result;
}

std::int64_t subtract(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_sub_overflow(left, right, &result)) {
    refuse(overflow, left, " - ", right);
  }
  return result;
}

std::int64_t multiply(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) {
    refuse(overflow, left, " * ", right);
  }
  return result;
}

std::int64_t quotient(std::int64_t dividend, std::int64_t divisor) {
  if (divisor == 0) {
    refuse(by_zero, dividend, " // ", divisor);
  }
  if (dividend == lowest && divisor == -1) {
    refuse(overflow, dividend, " // ", divisor);
  }
  const bool rounds_up = (dividend < 0) != (divisor < 0) && dividend % divisor != 0;
  return (dividend / divisor) - (rounds_up ? 1 : 0);
}

std::int64_t remainder(std::int64_t dividend, std::int64_t divisor) {
  if (divisor == 0) {
    refuse(by_zero, dividend, " % ", divisor);
  }
  const std::int64_t truncated = divisor == -1 ? 0 : dividend % divisor;
  return truncated != 0 && (truncated < 0) != (divisor < 0) ? truncated + divisor : truncated;
}

std::int64_t common_divisor(std::int64_t left, std::int64_t right) {
  const std::uint64_t divisor = std::gcd(magnitude(left), magnitude(right));
  return static_cast<std::int64_t>(divisor == magnitude(lowest) ? divisor / 2 : divisor);
}

Interval add(Interval left, Interval right) {
  return {left.low == lowest || right.low == lowest ? lowest : saturate(End{left.low} + right.low),
          left.high == highest || right.high == highest ? highest : saturate(End{left.high} + right.high)};
}

Interval multiply(Interval left, Interval right) { return over_corners(left, right, multiply_ends); }

Interval quotient(Interval dividend, Interval divisor) {
  const auto over = [&](std::int64_t low, std::int64_t high) {
    return over_corners(dividend, {low, high}, divide_ends);
  };
  if (divisor.low < 0 && divisor.high > 0) {
    return hull(over(divisor.low, -1), over(1, divisor.high));
  }
  if (divisor.high > 0) {
    return over(std::max<std::int64_t>(divisor.low, 1), divisor.high);
  }
  return divisor.low < 0 ? over(divisor.low, std::min<std::int64_t>(divisor.high, -1)) : Interval{};
}

Interval remainder(Interval dividend, Interval divisor) {
  Interval range{0, 0};
  if (divisor.low < 0) {
    range.low = divisor.low == lowest ? lowest : divisor.low + 1;
  }
  if (divisor.high > 0) {
    range.high = divisor.high == highest ? highest : divisor.high - 1;
  }
  if (dividend.low >= 0) {
    range.high = std::min(range.high, dividend.high);
  }
  return range;
}

Interval hull(Interval left, Interval right) {
  return {std::min(left.low, right.low), std::max(left.high, right.high)};
}

}  // namespace tenon::algebra
