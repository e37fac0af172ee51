// CausalConvWithState, without joining the state to the input.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "layouts/widened.hpp"
#include "ops/recurrent/hybrid_layers.hpp"
#include "simd/loops.hpp"

namespace tenon::cpu {
namespace causal_conv {
namespace {

enum Input : std::uint8_t { input, weight, bias, past_state };

/// A row is one channel of one sample. Its history is the past state and then the input.
class Prepared final : public kit::Prepared {
 public:
  explicit Prepared(const kit::Preparation& node)
      : rows_(node.input(input).size(0) * node.input(input).size(1)),
        channels_(node.input(input).size(1)),
        length_(node.input(input).size(2)),
        taps_(node.input(weight).size(2)),
        dilation_(node.integer("dilation")),
        reach_((taps_ - 1) * dilation_),
        swish_(node.text("activation") != "none" ? float_loop("Swish") : nullptr) {}

  void run(const kit::Call& call) const override {
    constexpr std::int64_t results_per_thread = 2048;
    const std::int64_t batch = divide_up(results_per_thread, std::max<std::int64_t>(length_, 1));
    call.host().parallel_ranges(rows_, batch, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      // Each batch of rows is activated while it is in the cache.
      for (std::int64_t first = begin; first < end; first += batch) {
        const std::int64_t count = std::min(batch, end - first);
        convolve(call, first, first + count);
        if (swish_ != nullptr) {
          float* const results = call.output().data<float>() + first * length_;
          swish_({{results}, results, count * length_, 1});
        }
      }
    });
  }

 private:
  void convolve(const kit::Call& call, std::int64_t begin, std::int64_t end) const {
    const auto floats = [](kit::Tensor operand) { return operand ? operand.data<float>() : nullptr; };
    const float* const biases = floats(call.input(bias));
    const float* const weights = floats(call.input(weight));
    const float* values = floats(call.input(input)) + begin * length_;
    const float* past = advanced(floats(call.input(past_state)), begin * reach_);
    float* results = floats(call.output()) + begin * length_;
    float* present = advanced(floats(call.output(1)), begin * reach_);
    const auto history = [&](std::int64_t place) {
      if (place >= reach_) {
        return values[place - reach_];
      }
      return past != nullptr ? past[place] : 0.0F;
    };
    const std::int64_t early = std::min(reach_, length_);
    for (std::int64_t row = begin, channel = begin % channels_; row < end; ++row) {
      const float* const kernel = weights + channel * taps_;
      const float start = biases != nullptr ? biases[channel] : 0;
      for (std::int64_t step = 0; step < early; ++step) {
        float sum = start;
        for (std::int64_t tap = 0; tap < taps_; ++tap) {
          sum += kernel[tap] * history(step + tap * dilation_);
        }
        results[step] = sum;
      }
      if (length_ > early) {
        convolve_inside(values, kernel, start, results + early, length_ - early);
      }
      for (std::int64_t place = 0; present != nullptr && place < reach_; ++place) {
        *present++ = history(length_ + place);
      }
      values += length_;
      results += length_;
      past = advanced(past, reach_);
      channel = channel + 1 < channels_ ? channel + 1 : 0;
    }
  }

  /// For the steps whose windows lie in the input.
  void convolve_inside(const float* values, const float* kernel, float start, float* results,
                       std::int64_t count) const {
    std::fill_n(results, count, start);
    for (std::int64_t tap = 0; tap < taps_; ++tap, values += dilation_) {
      const float factor = kernel[tap];
      for (std::int64_t step = 0; step < count; ++step) {
        results[step] += factor * values[step];
      }
    }
  }

  std::int64_t rows_;
  std::int64_t channels_;
  std::int64_t length_;
  std::int64_t taps_;
  std::int64_t dilation_;
  std::int64_t reach_;  ///< The length of the state.
  Loop swish_;
};

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  compute_in_float32(node);
  return std::make_unique<Prepared>(node);
}

}  // namespace
}  // namespace causal_conv

void add_causal_conv_kernel(kit::Registry& registry) {
  registry.kernel({"", "CausalConvWithState", 2}, {.supports = refuse_unless_float, .prepare = causal_conv::prepare});
}

}  // namespace tenon::cpu
