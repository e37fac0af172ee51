// The normalisations, which differ in the axes that their statistics and their parameters span.
#include <algorithm>
#include <cmath>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/kernels.hpp"
#include "tenon/kit/broadcast.hpp"

namespace tenon::reference::nn {
namespace {

/// Splits a tensor into groups: one for each element of a smaller shape that broadcasts to it.
class Groups {
 public:
  Groups(kit::Sizes whole, kit::Sizes smaller) : count_(kit::product(smaller)) {
    const kit::Broadcast<1> walk(whole, {smaller});
    owners_.reserve(walk.count());
    walk.for_each_run(0, walk.count(), [&](std::int64_t /*position*/, const auto& offsets, std::int64_t length) {
      for (std::int64_t step = 0; step < length; ++step) {
        owners_.push_back(offsets[0] + (step * walk.step(0)));
      }
    });
  }

  /// The mean of `term(value)` over each group.
  Doubles mean(const Doubles& values, double (*term)(double)) const {
    Doubles sums(count_);
    for (std::size_t position = 0; position < values.size(); ++position) {
      sums[owners_[position]] += term(values[position]);
    }
    for (double& sum : sums) {
      sum /= static_cast<double>(values.size()) / static_cast<double>(count_);
    }
    return sums;
  }

  void add(Doubles& values, const Doubles& terms, double sign = 1) const {
    for (std::size_t position = 0; position < values.size(); ++position) {
      values[position] += sign * terms[owners_[position]];
    }
  }

  void multiply(Doubles& values, const Doubles& factors) const {
    for (std::size_t position = 0; position < values.size(); ++position) {
      values[position] *= factors[owners_[position]];
    }
  }

 private:
  std::int64_t count_;
  Integers owners_;
};

double itself(double value) { return value; }
double square(double value) { return value * value; }

Doubles inverse_deviations(const kit::Call& call, Doubles variances) {
  const double epsilon = call.node().real("epsilon");
  for (double& variance : variances) {
    variance = 1 / std::sqrt(variance + epsilon);
  }
  return variances;
}

struct Moments {
  Doubles means;
  Doubles variances;
};

/// Subtracts each group's mean from the values.
Moments center(const Groups& groups, Doubles& values) {
  Doubles means = groups.mean(values, itself);
  groups.add(values, means, -1);
  return {std::move(means), groups.mean(values, square)};
}

Moments standardize(const kit::Call& call, const Groups& groups, Doubles& values) {
  Moments moments = center(groups, values);
  groups.multiply(values, inverse_deviations(call, moments.variances));
  return moments;
}

/// The shape with size 1 on every axis from `first` on.
Integers reduced_from(kit::Sizes shape, std::int64_t first) {
  Integers reduced(shape.size(), 1);
  std::copy_n(shape.begin(), first, reduced.begin());
  return reduced;
}

Groups channels_of(kit::Tensor tensor) {
  Integers shape(tensor.rank(), 1);
  if (tensor.rank() > 1) {
    shape[1] = tensor.size(1);
  }
  return {tensor.shape(), shape};
}

void write_scaled_channels(const kit::Call& call, Doubles& values) {
  const Groups channels = channels_of(call.input(0));
  channels.multiply(values, read_doubles(call.input(1)));
  channels.add(values, read_doubles(call.input(2)));
  write_all(call.output(), values);
}

Groups trailing_groups(const kit::Call& call) {
  return {call.input(0).shape(), reduced_from(call.input(0).shape(), call.node().integer("axis"))};
}

void write_scaled_elements(const kit::Call& call, Doubles& values) {
  const kit::Sizes shape = call.input(0).shape();
  Groups(shape, call.input(1).shape()).multiply(values, read_doubles(call.input(1)));
  if (call.input(2)) {
    Groups(shape, call.input(2).shape()).add(values, read_doubles(call.input(2)));
  }
  write_all(call.output(), values);
}

void layer_normalization(const kit::Call& call) {
  Doubles values = read_doubles(call.input(0));
  const Moments moments = standardize(call, trailing_groups(call), values);
  write_scaled_elements(call, values);
  write_all(call.output(1), moments.means);
  write_all(call.output(2), inverse_deviations(call, moments.variances));
}

void rms_normalization(const kit::Call& call) {
  Doubles values = read_doubles(call.input(0));
  const Groups groups = trailing_groups(call);
  groups.multiply(values, inverse_deviations(call, groups.mean(values, square)));
  write_scaled_elements(call, values);
}

/// Standardises each of `count` equal runs of channels in each sample.
void normalize_channel_groups(const kit::Call& call, std::int64_t count) {
  Doubles values = read_doubles(call.input(0));
  const std::int64_t runs = call.input(0).size(0) * count;
  standardize(call, Groups(Integers{runs, std::ssize(values) / runs}, Integers{runs, 1}), values);
  write_scaled_channels(call, values);
}

void batch_normalization(const kit::Call& call) {
  Doubles values = read_doubles(call.input(0));
  Moments running{read_doubles(call.input(3)), read_doubles(call.input(4))};
  const Groups channels = channels_of(call.input(0));
  if (call.node().flag("training_mode")) {
    const Moments current = standardize(call, channels, values);
    const double momentum = call.node().real("momentum");
    for (std::size_t channel = 0; channel < running.means.size(); ++channel) {
      running.means[channel] = std::lerp(current.means[channel], running.means[channel], momentum);
      running.variances[channel] = std::lerp(current.variances[channel], running.variances[channel], momentum);
    }
  } else {
    channels.add(values, running.means, -1);
    channels.multiply(values, inverse_deviations(call, running.variances));
  }
  write_scaled_channels(call, values);
  write_all(call.output(1), running.means);
  write_all(call.output(2), running.variances);
}

void mean_variance_normalization(const kit::Call& call) {
  const kit::Sizes shape = call.input(0).shape();
  Integers reduced(shape.begin(), shape.end());
  for (const std::int64_t axis : call.node().integers("axes")) {
    reduced[axis] = 1;
  }
  const Groups groups(shape, reduced);
  Doubles values = read_doubles(call.input(0));
  Doubles factors = center(groups, values).variances;
  for (double& factor : factors) {
    factor = 1 / (std::sqrt(factor) + call.node().real("epsilon"));
  }
  groups.multiply(values, factors);
  write_all(call.output(), values);
}

void lp_normalization(const kit::Call& call) {
  const AxisSplit split(call.input(0).shape(), call.node().integer("axis"));
  const bool is_euclidean = call.node().integer("p") == 2;
  Doubles values = read_doubles(call.input(0));
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    double norm = 0;
    for (std::int64_t step = 0; step < split.size; ++step) {
      const double value = values[split.at(lane, step)];
      norm = is_euclidean ? std::hypot(norm, value) : norm + std::abs(value);
    }
    for (std::int64_t step = 0; step < split.size && norm != 0; ++step) {
      values[split.at(lane, step)] /= norm;
    }
  }
  write_all(call.output(), values);
}

void local_response_normalization(const kit::Call& call) {
  const kit::Node node = call.node();
  const AxisSplit split(call.input(0).shape(), 1);
  const std::int64_t size = node.integer("size");
  const double factor = node.real("alpha") / static_cast<double>(size);
  const double bias = node.real("bias");
  const double exponent = node.real("beta");
  const Doubles input = read_doubles(call.input(0));
  Doubles output = input;
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    for (std::int64_t channel = 0; channel < split.size; ++channel) {
      const std::int64_t last = std::min(channel + (size / 2), split.size - 1);
      double sum = 0;
      for (std::int64_t other = std::max<std::int64_t>(channel - ((size - 1) / 2), 0); other <= last; ++other) {
        sum += square(input[split.at(lane, other)]);
      }
      output[split.at(lane, channel)] /= std::pow(bias + (factor * sum), exponent);
    }
  }
  write_all(call.output(), output);
}

}  // namespace

void add_normalization_kernels(kit::Registry& registry) {
  registry.kernel("LayerNormalization", layer_normalization);
  registry.kernel("RMSNormalization", rms_normalization);
  registry.kernel("BatchNormalization", batch_normalization);
  registry.kernel("InstanceNormalization",
                  [](const kit::Call& call) { normalize_channel_groups(call, call.input(0).size(1)); });
  registry.kernel("GroupNormalization",
                  [](const kit::Call& call) { normalize_channel_groups(call, call.node().integer("num_groups")); });
  registry.kernel({"", "MeanVarianceNormalization", 2}, mean_variance_normalization);
  registry.kernel("LpNormalization", lp_normalization);
  registry.kernel("LRN", local_response_normalization);
}

}  // namespace tenon::reference::nn
