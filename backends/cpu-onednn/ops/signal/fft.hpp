// The forward FFT of any length, in float64, on a batch of signals at once.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "ops/signal/butterflies.hpp"

namespace tenon::cpu {

/// A length with a prime factor over 7 goes by Bluestein's algorithm, as a convolution of a length that has none.
class Fft {
 public:
  explicit Fft(std::int64_t length);

  /// The points that each of the four arrays of `transform` must have room for, per signal.
  std::int64_t room() const { return std::ssize(roots_); }
  /// The signals are interleaved, as [length, batch]. Returns which of the two buffers has the spectra.
  SplitComplex transform(SplitComplex signals, SplitComplex spare, std::int64_t batch) const;

 private:
  using Factors = std::vector<std::complex<double>>;

  /// Leaves the result in the first buffer, by swapping them as it goes.
  void run_stages(SplitComplex& signals, SplitComplex& spare, std::int64_t batch) const;

  Factors roots_;
  Factors chirp_;
  Factors chirp_spectrum_;
};

}  // namespace tenon::cpu
