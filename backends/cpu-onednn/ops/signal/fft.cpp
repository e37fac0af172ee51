#include "ops/signal/fft.hpp"

#include <algorithm>
#include <numbers>
#include <span>
#include <utility>

namespace tenon::cpu {
namespace {

bool has_only_small_factors(std::int64_t length) {
  for (const std::int64_t radix : fft_radices) {
    while (length % radix == 0) {
      length /= radix;
    }
  }
  return length == 1;
}

std::complex<double> root_of_unity(std::int64_t index, std::int64_t order) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(index) / static_cast<double>(order));
}

/// Multiplies each point of each signal by the factor for its position.
void modulate(SplitComplex signals, std::span<const std::complex<double>> factors, std::int64_t batch) {
  std::int64_t index = 0;
  for (const std::complex<double> factor : factors) {
    for (const std::int64_t end = index + batch; index < end; ++index) {
      const double real = signals.real[index];
      signals.real[index] = real * factor.real() - signals.imaginary[index] * factor.imag();
      signals.imaginary[index] = real * factor.imag() + signals.imaginary[index] * factor.real();
    }
  }
}

}  // namespace

Fft::Fft(std::int64_t length) {
  std::int64_t padded = has_only_small_factors(length) ? length : 2 * length - 1;
  while (!has_only_small_factors(padded)) {
    ++padded;
  }
  for (std::int64_t index = 0; index < padded; ++index) {
    roots_.push_back(root_of_unity(index, padded));
  }
  if (padded == length) {
    return;
  }
  std::vector<double> buffers(4 * padded);
  SplitComplex filter{buffers.data(), &buffers[padded]};
  SplitComplex spare{&buffers[2 * padded], &buffers[3 * padded]};
  // The square of the index is kept within one turn, so that the angle loses no precision.
  for (std::int64_t index = 0, square = 0; index < length; square = (square + 2 * index++ + 1) % (2 * length)) {
    const std::complex<double> chirp = chirp_.emplace_back(root_of_unity(square, 2 * length));
    filter.real[index] = filter.real[(padded - index) % padded] = chirp.real();
    filter.imaginary[index] = filter.imaginary[(padded - index) % padded] = -chirp.imag();
  }
  run_stages(filter, spare, 1);
  for (std::int64_t bin = 0; bin < padded; ++bin) {
    chirp_spectrum_.push_back(std::complex(filter.real[bin], filter.imaginary[bin]) / static_cast<double>(padded));
  }
}

SplitComplex Fft::transform(SplitComplex signals, SplitComplex spare, std::int64_t batch) const {
  if (chirp_.empty()) {
    run_stages(signals, spare, batch);
    return signals;
  }
  modulate(signals, chirp_, batch);
  for (double* const part : {signals.real, signals.imaginary}) {
    std::fill(part + std::ssize(chirp_) * batch, part + room() * batch, 0.0);
  }
  run_stages(signals, spare, batch);
  modulate(signals, chirp_spectrum_, batch);
  // With the real and imaginary parts swapped, the forward transform is the inverse.
  std::swap(signals.real, signals.imaginary);
  run_stages(signals, spare, batch);
  std::swap(signals.real, signals.imaginary);
  modulate(signals, chirp_, batch);
  return signals;
}

void Fft::run_stages(SplitComplex& signals, SplitComplex& spare, std::int64_t batch) const {
  std::int64_t done = 1;
  for (const std::int64_t radix : fft_radices) {
    for (; room() / done % radix == 0; done *= radix) {
      run_fft_stage({radix, room() / done / radix, done * batch, roots_.data(), done}, signals, spare);
      std::swap(signals, spare);
    }
  }
}

}  // namespace tenon::cpu
