// Arithmetic on numbers, which throws on overflow, and on ranges of numbers, which saturates.
#pragma once

#include <cstdint>
#include <limits>

#include "shape_inference/dim.hpp"

namespace tenon::algebra {

inline constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

std::int64_t add(std::int64_t left, std::int64_t right);
std::int64_t subtract(std::int64_t left, std::int64_t right);
std::int64_t multiply(std::int64_t left, std::int64_t right);
/// These two round as Python's `//` and `%` do.
std::int64_t quotient(std::int64_t dividend, std::int64_t divisor);
std::int64_t remainder(std::int64_t dividend, std::int64_t divisor);
/// Positive, and the greatest that an int64 can hold.
std::int64_t common_divisor(std::int64_t left, std::int64_t right);

Interval add(Interval left, Interval right);
Interval multiply(Interval left, Interval right);
/// These two leave out a divisor of zero.
Interval quotient(Interval dividend, Interval divisor);
Interval remainder(Interval dividend, Interval divisor);
Interval hull(Interval left, Interval right);

inline bool is_point(Interval range) { return range.low == range.high && range.low != lowest && range.high != highest; }

}  // namespace tenon::algebra
