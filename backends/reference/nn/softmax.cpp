// Softmax, its relatives, and the losses built on it.
#include "nn/softmax.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/kernels.hpp"

namespace tenon::reference::nn {
namespace {

void log_softmax(std::span<double> lane) {
  if (lane.empty()) {
    return;
  }
  // The largest element adds exactly 1 to the sum. Leaving it out keeps a log-probability near 0 precise.
  const double& peak = *std::ranges::max_element(lane);
  const double largest = peak;
  double others = 0;
  for (double& value : lane) {
    value -= largest;
    others += &value == &peak ? std::expm1(value) : std::exp(value);
  }
  const double logarithm = std::log1p(others);
  for (double& value : lane) {
    value -= logarithm;
  }
}

void hardmax(std::span<double> lane) {
  const auto largest = std::ranges::max_element(lane);
  std::ranges::fill(lane, 0);
  *largest = 1;
}

Doubles transform_lanes(kit::Tensor input, std::int64_t axis, void (*transform)(std::span<double>)) {
  const AxisSplit split(input.shape(), axis);
  Doubles values = read_doubles(input);
  Doubles lane(split.size);
  for (std::int64_t index = 0; index < split.lane_count(); ++index) {
    const std::int64_t first = split.at(index, 0);
    for (std::int64_t step = 0; step < split.size; ++step) {
      lane[step] = values[first + (step * split.inner)];
    }
    transform(lane);
    for (std::int64_t step = 0; step < split.size; ++step) {
      values[first + (step * split.inner)] = lane[step];
    }
  }
  return values;
}

template <void (*Transform)(std::span<double>)>
void along_axis(const kit::Call& call) {
  write_all(call.output(), transform_lanes(call.input(0), call.node().integer("axis"), Transform));
}

void write_loss(const kit::Call& call, const Doubles& log_probabilities) {
  const kit::Node node = call.node();
  const AxisSplit split(call.input(0).shape(), 1);
  const Integers labels = read_integers(call.input(1));
  const Doubles weights = call.input(2) ? read_doubles(call.input(2)) : Doubles(split.size, 1);
  Doubles losses(labels.size());
  double total_weight = 0;
  for (std::int64_t sample = 0; sample < std::ssize(labels); ++sample) {
    const std::int64_t label = labels[sample];
    if (node.has("ignore_index") && label == node.integer("ignore_index")) {
      continue;
    }
    if (label < 0 || label >= split.size) {
      kit::invalid("label ", label, " is out of range for ", split.size, " classes");
    }
    losses[sample] = -weights[label] * log_probabilities[split.at(sample, label)];
    total_weight += weights[label];
  }
  const std::string_view reduction = node.text("reduction");
  if (reduction != "none") {
    losses = {std::accumulate(losses.begin(), losses.end(), 0.0) / (reduction == "mean" ? total_weight : 1)};
  }
  write_all(call.output(), losses);
}

void softmax_cross_entropy_loss(const kit::Call& call) {
  const Doubles log_probabilities = transform_lanes(call.input(0), 1, log_softmax);
  write_loss(call, log_probabilities);
  write_all(call.output(1), log_probabilities);
}

}  // namespace

void softmax(std::span<double> lane) {
  log_softmax(lane);
  for (double& value : lane) {
    value = std::exp(value);
  }
}

void add_softmax_kernels(kit::Registry& registry) {
  registry.kernel("Softmax", along_axis<softmax>);
  registry.kernel("LogSoftmax", along_axis<log_softmax>);
  registry.kernel("Hardmax", along_axis<hardmax>);
  registry.kernel("NegativeLogLikelihoodLoss",
                  [](const kit::Call& call) { write_loss(call, read_doubles(call.input(0))); });
  registry.kernel("SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss);
}

}  // namespace tenon::reference::nn
