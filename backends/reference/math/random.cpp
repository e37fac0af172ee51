// Random draws.
#include "tenon/kit/random.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"

namespace tenon::reference::math {
namespace {

void fill(const kit::Call& call, const std::function<double(std::int64_t position)>& draw) {
  for_each_chunk(call, [&](Chunk chunk) {
    Doubles values(chunk.count);
    for (std::int64_t index = 0; index < chunk.count; ++index) {
      values[index] = draw(chunk.first + index);
    }
    write<double>(call.output(), chunk.first, values);
  });
}

void normal(const kit::Call& call) {
  const kit::Random random = kit::generator_for(call);
  const double mean = call.node().real("mean");
  const double scale = call.node().real("scale");
  fill(call, [&](std::int64_t position) { return mean + (scale * random.normal(position)); });
}

void uniform(const kit::Call& call) {
  const kit::Random random = kit::generator_for(call);
  const double low = call.node().real("low");
  const double high = call.node().real("high");
  fill(call, [&](std::int64_t position) {
    // Rounding may reach the upper end, which the range leaves out.
    const double value = rounded_to(call.output().dtype(), low + ((high - low) * random.uniform(position)));
    return low < high && value >= high ? low : value;
  });
}

void bernoulli(const kit::Call& call) {
  const kit::Random random = kit::generator_for(call);
  fill(call,
       [&](std::int64_t position) { return random.uniform(position) < read_one<double>(call.input(0), position); });
}

/// The running sums of a row's weights, of which the largest is 1.
Doubles cumulative_weights(kit::Tensor logits, std::int64_t row) {
  Doubles values = read_range<double>(logits, row * logits.size(1), logits.size(1));
  double peak = values[0];
  for (const double value : values) {
    peak = larger(peak, value);
  }
  if (!std::isfinite(peak)) {
    kit::invalid("the largest log-probability of row ", row, " must be finite, got ", peak);
  }
  double total = 0;
  for (double& value : values) {
    total += std::exp(value - peak);
    value = total;
  }
  return values;
}

void multinomial(const kit::Call& call) {
  const kit::Random random = kit::generator_for(call);
  Integers classes;
  for (std::int64_t row = 0; row < call.output().size(0); ++row) {
    const Doubles sums = cumulative_weights(call.input(0), row);
    for (std::int64_t sample = 0; sample < call.output().size(1); ++sample) {
      const double point = random.uniform(classes.size()) * sums.back();
      classes.push_back(std::upper_bound(sums.begin(), sums.end() - 1, point) - sums.begin());
    }
  }
  write_all(call.output(), classes);
}

void training_dropout(const kit::Call& call) {
  const bool is_training = call.input(2) && read_one<std::int64_t>(call.input(2)) != 0;
  const double given_ratio = call.input(1) ? read_one<double>(call.input(1)) : 0.5;
  const double ratio = is_training ? given_ratio : 0;
  if (std::isnan(ratio) || ratio < 0 || ratio >= 1) {
    kit::invalid("ratio must be at least 0 and below 1, got ", ratio);
  }
  const kit::Random random = kit::generator_for(call);
  Doubles values = read_doubles(call.input(0));
  Doubles mask(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    mask[index] = random.uniform(index) >= ratio ? 1 : 0;
    values[index] *= mask[index] / (1 - ratio);
  }
  write_all(call.output(0), values);
  write_all(call.output(1), mask);
}

}  // namespace

void add_random(kit::Registry& registry) {
  registry.kernel("RandomNormal", normal);
  registry.kernel("RandomNormalLike", normal);
  registry.kernel("RandomUniform", uniform);
  registry.kernel("RandomUniformLike", uniform);
  registry.kernel("Bernoulli", bernoulli);
  registry.kernel("Multinomial", multinomial);
  registry.kernel({"tenon", "TrainingDropout"}, training_dropout);
}

}  // namespace tenon::reference::math
