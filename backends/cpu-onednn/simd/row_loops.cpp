// Normalisation, softmax and reductions of one row, compiled for each kind of processor.
#include "simd/row_loops.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/row_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_math-inl.hpp"
#include "simd/vector_parts-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace parts;

constexpr float infinity = std::numeric_limits<float>::infinity();

/// The sum of `term(part)` over a row. Two partial sums hide the latency of addition, and starting them afresh for
/// each block keeps the rounding error of a long row small.
template <typename Term>
HWY_INLINE float total(std::int64_t count, const Term& term) {
  constexpr std::int64_t block = 2048;
  Vector sum = hn::Zero(tag);
  for (std::int64_t index = 0; index < count;) {
    const std::int64_t end = std::min(count, index + block);
    Vector even = hn::Zero(tag);
    Vector odd = hn::Zero(tag);
    for (; index + 2 * lanes <= end; index += 2 * lanes) {
      even = hn::Add(even, term(Whole{index}));
      odd = hn::Add(odd, term(Whole{index + lanes}));
    }
    for_each_part(index, end, [&](auto part) HWY_ATTR { even = hn::Add(even, term(part)); });
    sum = hn::Add(sum, hn::Add(even, odd));
    index = end;
  }
  return hn::ReduceSum(tag, sum);
}

HWY_FLATTEN float sum(const float* row, std::int64_t count) {
  return total(count, [&](auto part) HWY_ATTR { return part.load(row); });
}

HWY_INLINE float squared_distance(const float* row, std::int64_t count, float centre) {
  return total(count, [&](auto part) HWY_ATTR {
    const Vector distance = hn::Sub(part.load(row, centre), hn::Set(tag, centre));
    return hn::Mul(distance, distance);
  });
}

HWY_FLATTEN float sum_of_squares(const float* row, std::int64_t count) { return squared_distance(row, count, 0); }

HWY_FLATTEN Moments normalize(const float* row, float* result, std::int64_t count, const Normalization& normalization) {
  const Normalization local = normalization;
  const auto length = static_cast<float>(count);
  // Summing distances from the first element keeps the precision of a row that lies far from zero.
  const float origin = local.centres && std::isfinite(row[0]) ? row[0] : 0;
  const auto distance = [&](auto part) HWY_ATTR { return hn::Sub(part.load(row, origin), hn::Set(tag, origin)); };
  const float offset = local.centres ? total(count, distance) / length : 0;
  const float mean = origin + offset;
  const float inverse_deviation = 1 / std::sqrt(squared_distance(row, count, mean) / length + local.epsilon);
  for_each_part(0, count, [&](auto part) HWY_ATTR {
    const Vector standard = hn::Mul(hn::Sub(distance(part), hn::Set(tag, offset)), hn::Set(tag, inverse_deviation));
    const Vector bias = local.bias != nullptr ? part.load(local.bias) : hn::Zero(tag);
    part.store(hn::MulAdd(standard, part.load(local.scale), bias), result);
  });
  return {mean, inverse_deviation};
}

/// With NaN in the row, any of its elements.
HWY_INLINE float highest(const float* row, std::int64_t count) {
  Vector top = hn::Set(tag, -infinity);
  for_each_part(0, count, [&](auto part) HWY_ATTR { top = hn::Max(top, part.load(row, -infinity)); });
  return hn::ReduceMax(tag, top);
}

HWY_INLINE Vector exp_below(Vector x, float top) {
  return math::exp2_nonpositive(hn::Mul(hn::Sub(x, hn::Set(tag, top)), hn::Set(tag, math::log2_e)));
}

HWY_FLATTEN bool softmax(const float* row, float* result, std::int64_t count) {
  const float top = highest(row, count);
  const float denominator = total(count, [&](auto part) HWY_ATTR {
    const Vector weight = exp_below(part.load(row, -infinity), top);
    part.store(weight, result);
    return weight;
  });
  const Vector factor = hn::Set(tag, 1 / denominator);
  for_each_part(0, count, [&](auto part) HWY_ATTR { part.store(hn::Mul(part.load(result), factor), result); });
  return !std::isnan(denominator);
}

HWY_FLATTEN void log_softmax(const float* row, float* result, std::int64_t count) {
  const float top = highest(row, count);
  // Leaving the top's own 1 out of the sum keeps the precision of a result near zero.
  std::size_t tops = 0;
  const float others = total(count, [&](auto part) HWY_ATTR {
    const Vector values = part.load(row, -infinity);
    const auto is_top = hn::Eq(hn::Sub(values, hn::Set(tag, top)), hn::Zero(tag));
    tops += hn::CountTrue(tag, is_top);
    return hn::IfThenZeroElse(is_top, exp_below(values, top));
  });
  const Vector logarithm = hn::Set(tag, std::log1p(others + (static_cast<float>(tops) - 1)));
  for_each_part(0, count, [&](auto part) HWY_ATTR {
    part.store(hn::Sub(hn::Sub(part.load(row), hn::Set(tag, top)), logarithm), result);
  });
}

HWY_FLATTEN Extremes extremes(const float* row, std::int64_t count) {
  Vector bottom = hn::Set(tag, infinity);
  Vector top = hn::Set(tag, -infinity);
  auto found_nan = hn::MaskFalse(tag);
  for_each_part(0, count, [&](auto part) HWY_ATTR {
    const Vector values = part.load(row, row[0]);
    bottom = hn::Min(bottom, values);
    top = hn::Max(top, values);
    found_nan = hn::Or(found_nan, hn::IsNaN(values));
  });
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  return hn::AllFalse(tag, found_nan) ? Extremes{hn::ReduceMin(tag, bottom), hn::ReduceMax(tag, top)}
                                      : Extremes{nan, nan};
}

const RowLoops* loops() {
  static constexpr RowLoops table{normalize, softmax, log_softmax, sum, sum_of_squares, extremes};
  return &table;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(loops);

const RowLoops& row_loops() { return *HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace tenon::cpu
#endif
