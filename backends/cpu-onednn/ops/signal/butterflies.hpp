// One stage of a Stockham FFT, for this processor.
#pragma once

#include <array>
#include <complex>
#include <cstdint>

namespace tenon::cpu {

/// Complex numbers, with their real and imaginary parts in arrays of their own.
struct SplitComplex {
  double* real;
  double* imaginary;
};

/// The radices that have butterflies, in the order to take them.
inline constexpr std::array<std::int64_t, 5> fft_radices{4, 2, 3, 5, 7};

/// Reads [radix, groups, run] and writes [groups, radix, run]: the transform along the radix, times its twiddles.
struct FftStage {
  std::int64_t radix;
  std::int64_t groups;
  std::int64_t run;
  /// Every `root_stride`th is the next root of unity of order `radix * groups`.
  const std::complex<double>* roots;
  std::int64_t root_stride;
};

void run_fft_stage(const FftStage& stage, SplitComplex input, SplitComplex output);

}  // namespace tenon::cpu
