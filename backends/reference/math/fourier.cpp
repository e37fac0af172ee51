#include "math/fourier.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <numbers>

namespace tenon::reference::math {
namespace {

/// Past this prime factor, the two longer transforms of a convolution cost less.
constexpr std::size_t largest_direct_factor = 128;

bool has_large_factor(std::size_t length) {
  for (std::size_t factor = 2; factor <= largest_direct_factor; ++factor) {
    while (length % factor == 0) {
      length /= factor;
    }
  }
  return length > 1;
}

}  // namespace

Fourier::Fourier(std::size_t length, bool is_inverse)
    : roots_(has_large_factor(length) ? std::bit_ceil((2 * length) - 1) : length) {
  const auto root = [turn = (is_inverse ? 2 : -2) * std::numbers::pi](std::size_t index, std::size_t order) {
    return std::polar(1.0, turn * static_cast<double>(index) / static_cast<double>(order));
  };
  for (std::size_t index = 0; index < roots_.size(); ++index) {
    roots_[index] = root(index, roots_.size());
  }
  if (roots_.size() == length) {
    return;
  }
  Signal filter(roots_.size());
  // The square of the index is kept within one turn, so that the angle loses no precision.
  for (std::size_t index = 0, square = 0; index < length; ++index) {
    chirp_.push_back(root(square, 2 * length));
    filter[index] = filter[(filter.size() - index) % filter.size()] = std::conj(chirp_.back());
    square = (square + (2 * index) + 1) % (2 * length);
  }
  filter_spectrum_ = transform(filter.data(), 1);
}

Signal Fourier::operator()(const Signal& signal) const {
  if (chirp_.empty()) {
    return transform(signal.data(), 1);
  }
  const std::size_t padded = roots_.size();
  Signal work(padded);
  std::ranges::transform(signal, chirp_, work.begin(), std::multiplies());
  std::ranges::transform(transform(work.data(), 1), filter_spectrum_, work.begin(), std::multiplies());
  // Transforming again undoes the transform, but reverses and scales the result.
  work = transform(work.data(), 1);
  Signal spectrum(signal.size());
  for (std::size_t bin = 0; bin < spectrum.size(); ++bin) {
    spectrum[bin] = chirp_[bin] * work[(padded - bin) % padded] / static_cast<double>(padded);
  }
  return spectrum;
}

Signal Fourier::transform(const Complex* samples, std::size_t stride) const {
  const std::size_t length = roots_.size() / stride;
  if (length == 1) {
    return {*samples};
  }
  std::size_t parts = 2;
  while (length % parts != 0) {
    ++parts;
  }
  Signal spectrum(length);
  for (std::size_t part = 0; part < parts; ++part) {
    const Signal partial = transform(samples + (part * stride), stride * parts);
    for (std::size_t bin = 0; bin < length; ++bin) {
      spectrum[bin] += partial[bin % partial.size()] * roots_[part * bin % length * stride];
    }
  }
  return spectrum;
}

}  // namespace tenon::reference::math
