// Fourier transforms, windows and filter banks.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>

#include "elements.hpp"
#include "indices.hpp"
#include "math/fourier.hpp"
#include "math/parts.hpp"

namespace tenon::reference::math {
namespace {

/// The samples of a tensor that holds `parts` numbers for each: 1 if they are real, and 2 if complex.
Signal read_signal(kit::Tensor tensor, std::int64_t parts) {
  const Doubles values = read_doubles(tensor);
  Signal signal;
  for (std::size_t index = 0; index < values.size(); index += parts) {
    signal.emplace_back(values[index], parts == 2 ? values[index + 1] : 0);
  }
  return signal;
}

void write_signal(kit::Tensor tensor, const Signal& signal) {
  Doubles values;
  for (const Complex& sample : signal) {
    values.push_back(sample.real());
    if (tensor.size(-1) == 2) {
      values.push_back(sample.imag());
    }
  }
  write_all(tensor, values);
}

AxisSplit split_samples(kit::Tensor tensor, std::int64_t axis) {
  return {tensor.shape().first(tensor.rank() - 1), axis};
}

void dft(const kit::Call& call) {
  const kit::Node node = call.node();
  const std::int64_t length = node.integer("length");
  const bool is_inverse = node.flag("inverse");
  const bool is_half_spectrum = is_inverse && node.flag("onesided");
  const AxisSplit from = split_samples(call.input(0), node.integer("axis"));
  const AxisSplit to = split_samples(call.output(), node.integer("axis"));
  const Signal samples = read_signal(call.input(0), call.input(0).size(-1));
  const Fourier fourier(length, is_inverse);
  Signal results(to.lane_count() * to.size);
  for (std::int64_t lane = 0; lane < to.lane_count(); ++lane) {
    Signal signal(length);
    for (std::int64_t step = 0; step < std::min(length, from.size); ++step) {
      signal[step] = samples[from.at(lane, step)];
    }
    for (std::int64_t step = (length / 2) + 1; is_half_spectrum && step < length; ++step) {
      signal[step] = std::conj(signal[length - step]);
    }
    const Signal spectrum = fourier(signal);
    for (std::int64_t step = 0; step < to.size; ++step) {
      results[to.at(lane, step)] = spectrum[step] / static_cast<double>(is_inverse ? length : 1);
    }
  }
  write_signal(call.output(), results);
}

void stft(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const kit::Tensor output = call.output();
  const std::int64_t length = call.node().integer("length");
  const Signal samples = read_signal(input, input.rank() == 3 ? input.size(2) : 1);
  const Doubles window = call.input(2) ? read_doubles(call.input(2)) : Doubles(length, 1);
  const Fourier fourier(length, false);
  Signal results;
  for (const Index& frame : Indices(output.shape().first(2))) {
    const std::int64_t first = (frame[0] * input.size(1)) + (frame[1] * call.node().integer("step"));
    Signal windowed(length);
    for (std::int64_t step = 0; step < length; ++step) {
      windowed[step] = samples[first + step] * window[step];
    }
    const Signal spectrum = fourier(windowed);
    results.insert(results.end(), spectrum.begin(), spectrum.begin() + output.size(2));
  }
  write_signal(output, results);
}

/// The weights of the constant, and of the cosines of one and of two turns.
struct CosineWindow {
  const char* op;
  std::array<double, 3> weights;
  std::int64_t revision = 1;
};

constexpr std::array cosine_windows{
    CosineWindow{"BlackmanWindow", {0.42, -0.5, 0.08}},
    CosineWindow{"HammingWindow", {25.0 / 46, -21.0 / 46, 0}, 2},
    CosineWindow{"HannWindow", {0.5, -0.5, 0}},
};

void cosine_window(const kit::Call& call, std::array<double, 3> weights) {
  weights[0] = call.node().has("alpha") ? call.node().real("alpha") : weights[0];
  weights[1] = call.node().has("beta") ? -call.node().real("beta") : weights[1];
  const std::int64_t size = call.output().count();
  const std::int64_t period = call.node().flag("periodic") ? size : size - 1;
  Doubles values(size);
  for (std::int64_t index = 0; index < size; ++index) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(index) / static_cast<double>(period);
    values[index] = weights[0] + (weights[1] * std::cos(angle)) + (weights[2] * std::cos(2 * angle));
  }
  write_all(call.output(), values);
}

/// The bins at which the triangles start, peak and end, spaced evenly in mels as ONNX's reference spaces them.
Integers mel_corners(const kit::Call& call) {
  const auto length = read_one<double>(call.input(1));
  const auto rate = read_one<double>(call.input(2));
  const auto lower = read_one<double>(call.input(3));
  const auto upper = read_one<double>(call.input(4));
  const auto bin_of = [&](double hertz) { return std::floor((length + 1) * hertz / rate); };
  const auto last_bin = static_cast<double>(call.output().size(0) - 1);
  const bool is_in_order = rate > 0 && lower >= 0 && lower <= upper;
  if (!is_in_order || bin_of(upper) > last_bin + 1 || bin_of(lower) > last_bin) {
    kit::invalid("the edges must rise from 0 to half the sample rate, got ", lower, " and ", upper, " at ", rate);
  }
  const auto mel_of = [](double hertz) { return 2595 * std::log10(1 + (hertz / 700)); };
  Integers corners(call.output().size(1) + 2);
  const double mel_step = (mel_of(upper) - mel_of(lower)) / static_cast<double>(corners.size());
  for (std::size_t index = 0; index < corners.size(); ++index) {
    const double mel = mel_of(lower) + (mel_step * static_cast<double>(index));
    corners[index] = static_cast<std::int64_t>(std::clamp(bin_of(700 * (std::pow(10, mel / 2595) - 1)), 0.0, last_bin));
  }
  return corners;
}

void mel_weights(const kit::Call& call) {
  const Integers corners = mel_corners(call);
  const std::int64_t mel_bins = call.output().size(1);
  Doubles weights(call.output().count());
  for (std::int64_t mel_bin = 0; mel_bin < mel_bins; ++mel_bin) {
    const std::int64_t peak = corners[mel_bin + 1];
    for (std::int64_t bin = corners[mel_bin]; bin <= corners[mel_bin + 2]; ++bin) {
      const std::int64_t foot = corners[bin < peak ? mel_bin : mel_bin + 2];
      weights[(bin * mel_bins) + mel_bin] =
          bin == peak ? 1 : std::abs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
    }
  }
  write_all(call.output(), weights);
}

}  // namespace

void add_signal(kit::Registry& registry) {
  registry.kernel("DFT", dft);
  registry.kernel("STFT", stft);
  for (const CosineWindow& window : cosine_windows) {
    registry.kernel({"", window.op, window.revision},
                    {.run = [&window](const kit::Call& call) { cosine_window(call, window.weights); }});
  }
  registry.kernel("MelWeightMatrix", mel_weights);
}

}  // namespace tenon::reference::math
