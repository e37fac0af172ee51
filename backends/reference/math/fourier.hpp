// The fast Fourier transform of any length, in O(n log n).
#pragma once

#include <complex>
#include <cstddef>
#include <vector>

namespace tenon::reference::math {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// Cooley and Tukey's algorithm. A length with a large prime factor would make it quadratic, so such a transform
/// becomes a convolution whose length is a power of two (Bluestein's algorithm).
class Fourier {
 public:
  /// The inverse is not scaled.
  Fourier(std::size_t length, bool is_inverse);

  Signal operator()(const Signal& signal) const;

 private:
  /// Transforms every `stride`th sample, from the transforms of its interleaved parts.
  Signal transform(const Complex* samples, std::size_t stride) const;

  Signal roots_;
  /// These two are empty unless the transform is a convolution.
  Signal chirp_;
  Signal filter_spectrum_;
};

}  // namespace tenon::reference::math
