// BatchNormalization, InstanceNormalization and GroupNormalization, each with the scalings and the activation after it.
#include <cmath>
#include <memory>
#include <utility>

#include "base/scratch.hpp"
#include "layouts/image_operands.hpp"
#include "ops/spatial/kernels.hpp"
#include "ops/spatial/planes.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu::spatial {
namespace {

/// The first input may have more channels than the first member sees: each of those is then a group.
class Normalization final : public kit::Prepared {
 public:
  Normalization(const kit::Preparation& preparation, std::shared_ptr<const Tail> tail)
      : planes_(preparation), tail_(std::move(tail)) {
    const kit::Node norm = kit::member_of(preparation, 0);
    epsilon_ = norm.real("epsilon");
    if (!norm.is("BatchNormalization")) {
      groups_ = norm.is("GroupNormalization") ? norm.integer("num_groups") : norm.input(0).size(1);
    }
    ScratchPlan scratch;
    const std::int64_t entries = (groups_ > 0 ? planes_.batch : 1) * planes_.channels;
    centre_ = scratch.add(entries);
    scale_ = scratch.add(entries);
    shift_ = scratch.add(entries);
    moments_ = scratch.add(groups_ > 0 ? 2 * planes_.summary_floats() : 0);
    scratch.request(preparation);
    for (std::size_t index = 1; index < preparation.input_count(); ++index) {
      want_image(preparation, index);
    }
    make_image(preparation, planes_.channels_last);
    preparation.allow_in_place(0, 0);
  }

  void run(const kit::Call& call) const override {
    if (groups_ > 0) {
      measure(call);
    } else {
      read_statistics(call);
    }
    const ChannelMap map{centre_.in(call), scale_.in(call), shift_.in(call), groups_ > 0 ? planes_.channels : 0,
                         tail_->activation};
    map_channels(call.host(), planes_, map, call.input(0).data<float>(), call.output().data<float>());
  }

 private:
  void set_channel(const kit::Call& call, std::int64_t image, std::int64_t channel, double mean, double scale,
                   double shift) const {
    if (const ChannelAffine& affine = tail_->affine; !affine.scale.empty()) {
      scale *= affine.scale[channel];
      shift = shift * affine.scale[channel] + affine.shift[channel];
    }
    const std::int64_t entry = image * planes_.channels + channel;
    const auto centre = static_cast<float>(mean);
    centre_.in(call)[entry] = centre;
    scale_.in(call)[entry] = static_cast<float>(scale);
    shift_.in(call)[entry] = static_cast<float>(centre == mean ? shift : shift - (mean - centre) * scale);
  }

  void read_statistics(const kit::Call& call) const {
    const auto* gain = call.input(1).data<float>();
    const auto* bias = call.input(2).data<float>();
    const auto* mean = call.input(3).data<float>();
    const auto* variance = call.input(4).data<float>();
    for (std::int64_t channel = 0; channel < planes_.channels; ++channel) {
      const float scale = gain[channel] / std::sqrt(variance[channel] + epsilon_);
      set_channel(call, 0, channel, mean[channel], scale, bias[channel]);
    }
  }

  void measure(const kit::Call& call) const {
    summarize(call.host(), planes_, Summary::moments, call.input(0).data<float>(), moments_.in(call));
    const std::int64_t width = planes_.channels / groups_;
    const std::int64_t grain = divide_up<std::int64_t>(2048, width * planes_.chunks);
    call.host().parallel_ranges(planes_.batch * groups_, grain, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t index = begin; index < end; ++index) {
        measure_group(call, index / groups_, {index % groups_ * width, (index % groups_ + 1) * width});
      }
    });
  }

  /// The variance of a group is that within its chunks plus that between their means.
  void measure_group(const kit::Call& call, std::int64_t image, Range channels) const {
    const float* sums = moments_.in(call) + image * planes_.chunks * planes_.channels;
    const float* spreads = sums + planes_.summary_floats();
    const auto average = [&](const auto& of_chunk) {
      double total = 0;
      for (std::int64_t chunk = 0; chunk < planes_.chunks; ++chunk) {
        const auto pixels = static_cast<double>(planes_.chunk(chunk).size());
        for (std::int64_t channel = channels.begin; channel < channels.end; ++channel) {
          total += of_chunk(chunk * planes_.channels + channel, pixels);
        }
      }
      return total / static_cast<double>(planes_.pixels * channels.size());
    };
    const double mean = average([&](std::int64_t entry, double /*pixels*/) { return sums[entry]; });
    const double variance = average([&](std::int64_t entry, double pixels) {
      const double distance = sums[entry] / pixels - mean;
      return spreads[entry] + distance * distance * pixels;
    });
    const std::int64_t channels_per_gain = planes_.channels / call.input(1).count();
    for (std::int64_t channel = channels.begin; channel < channels.end; ++channel) {
      const double scale = call.input(1).data<float>()[channel / channels_per_gain] / std::sqrt(variance + epsilon_);
      set_channel(call, image, channel, mean, scale, call.input(2).data<float>()[channel / channels_per_gain]);
    }
  }

  Planes planes_;
  std::shared_ptr<const Tail> tail_;
  float epsilon_ = 0;
  std::int64_t groups_ = 0;  ///< Zero if the statistics are given.
  ScratchArray<float> centre_;
  ScratchArray<float> scale_;
  ScratchArray<float> shift_;
  ScratchArray<float> moments_;
};

}  // namespace

kit::Refusal refuse_channel_normalization(kit::Node node) {
  if (!is_inference_batch_norm(node) && !node.is("InstanceNormalization") && !node.is("GroupNormalization")) {
    return "does not train";
  }
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    if (!is_float32_or_16(node.input(index).dtype())) {
      return kit::message("takes float32, float16 or bfloat16, not ", node.input(index).dtype());
    }
  }
  return node.input(0).rank() < 2 ? "needs an axis of channels" : "";
}

kit::KernelSteps normalization_steps(Tail tail) {
  return {
      .supports = refuse_channel_normalization,
      .prepare = [shared = std::make_shared<const Tail>(std::move(tail))](
                     const kit::Preparation& node) { return std::make_unique<Normalization>(node, shared); },
  };
}

void add_normalization_kernels(kit::Registry& registry) {
  for (const char* op : {"BatchNormalization", "InstanceNormalization", "GroupNormalization"}) {
    registry.kernel(op, normalization_steps({}));
  }
}

}  // namespace tenon::cpu::spatial
