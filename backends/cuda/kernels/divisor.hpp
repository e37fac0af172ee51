// Division by a size that is known when a job is prepared. A GPU has no instruction that divides integers.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/elements.hpp"

namespace tenon::cuda {

TENON_HOST_DEVICE constexpr std::int64_t divide_up(std::int64_t dividend, std::int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

TENON_HOST_DEVICE constexpr std::int64_t round_up(std::int64_t size, std::int64_t multiple) {
  return divide_up(size, multiple) * multiple;
}

/// Divides by a multiplication and a shift, as Granlund and Montgomery describe. Dividends are not negative.
class Divisor {
 public:
  struct Split {
    std::int64_t quotient;
    std::int64_t remainder;
  };

  Divisor() = default;
  /// A size of 0 counts as 1, since nothing is divided by the size of an empty axis.
  explicit Divisor(std::int64_t size)
      : size_(size > 0 ? size : 1), shift_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size_ - 1)))) {
    multiplier_ = static_cast<std::uint64_t>((((__uint128_t{1} << shift_) - size_) << 64U) / size_) + 1;
  }

  TENON_HOST_DEVICE std::int64_t size() const { return size_; }

  TENON_HOST_DEVICE std::int64_t quotient(std::int64_t dividend) const {
    const auto wide = static_cast<std::uint64_t>(dividend);
#ifdef __CUDA_ARCH__
    const std::uint64_t high = __umul64hi(wide, multiplier_);
#else
    const auto high = static_cast<std::uint64_t>((__uint128_t{wide} * multiplier_) >> 64U);
#endif
    return static_cast<std::int64_t>((high + wide) >> shift_);
  }

  TENON_HOST_DEVICE Split split(std::int64_t dividend) const {
    const std::int64_t whole = quotient(dividend);
    return {whole, dividend - whole * size_};
  }

 private:
  std::int64_t size_ = 1;
  int shift_ = 0;
  std::uint64_t multiplier_ = 1;
};

}  // namespace tenon::cuda
