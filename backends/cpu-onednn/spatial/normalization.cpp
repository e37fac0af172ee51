// BatchNormalization, InstanceNormalization and GroupNormalization, each with an optional activation.
#include <cmath>

#include "fusion_name.hpp"
#include "image_operands.hpp"
#include "patterns.hpp"
#include "scratch.hpp"
#include "spatial/kernels.hpp"
#include "spatial/planes.hpp"

namespace tenon::cpu::spatial {
namespace {

bool is_normalization(kit::Node node) {
  return is_inference_batch_norm(node) || node.is("InstanceNormalization") || node.is("GroupNormalization");
}

kit::Refusal supports(kit::Node node) {
  if (!is_normalization(node)) {
    return "does not train";
  }
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    if (!is_real(node.input(index).dtype())) {
      return kit::message("takes float32 or float16, not ", node.input(index).dtype());
    }
  }
  return node.input(0).rank() < 2 ? "needs an axis of channels" : "";
}

class Normalization final : public kit::Prepared {
 public:
  Normalization(const kit::Preparation& preparation, Activation activation)
      : planes_(preparation), activation_(activation) {
    const kit::Node norm = member_of(preparation, 0);
    epsilon_ = norm.real("epsilon");
    if (!norm.is("BatchNormalization")) {
      groups_ = norm.is("GroupNormalization") ? norm.integer("num_groups") : planes_.channels;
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
    const ChannelMap map = groups_ > 0 ? measure(call) : from_statistics(call);
    map_channels(call.host(), planes_, map, call.input(0).data<float>(), call.output().data<float>());
  }

 private:
  ChannelMap from_statistics(const kit::Call& call) const {
    const auto* gain = call.input(1).data<float>();
    const auto* variance = call.input(4).data<float>();
    float* scale = scale_.in(call);
    for (std::int64_t channel = 0; channel < planes_.channels; ++channel) {
      scale[channel] = gain[channel] / std::sqrt(variance[channel] + epsilon_);
    }
    return {call.input(3).data<float>(), scale, call.input(2).data<float>(), 0, activation_};
  }

  ChannelMap measure(const kit::Call& call) const {
    summarize(call.host(), planes_, Summary::moments, call.input(0).data<float>(), moments_.in(call));
    const std::int64_t width = planes_.channels / groups_;
    const std::int64_t grain = divide_up<std::int64_t>(2048, width * planes_.chunks);
    call.host().parallel_ranges(planes_.batch * groups_, grain, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t index = begin; index < end; ++index) {
        measure_group(call, index / groups_, {index % groups_ * width, (index % groups_ + 1) * width});
      }
    });
    return {centre_.in(call), scale_.in(call), shift_.in(call), planes_.channels, activation_};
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
    for (std::int64_t channel = channels.begin; channel < channels.end; ++channel) {
      const std::int64_t entry = image * planes_.channels + channel;
      const double scale = call.input(1).data<float>()[channel] / std::sqrt(variance + epsilon_);
      const auto centre = static_cast<float>(mean);
      centre_.in(call)[entry] = centre;
      scale_.in(call)[entry] = static_cast<float>(scale);
      shift_.in(call)[entry] = static_cast<float>(call.input(2).data<float>()[channel] - (mean - centre) * scale);
    }
  }

  Planes planes_;
  Activation activation_;
  float epsilon_ = 0;
  std::int64_t groups_ = 0;  ///< Zero if the statistics are given.
  ScratchArray<float> centre_;
  ScratchArray<float> scale_;
  ScratchArray<float> shift_;
  ScratchArray<float> moments_;
};

kit::KernelSteps steps_with(Activation activation) {
  return {
      .supports = supports,
      .prepare =
          [activation](const kit::Preparation& node) { return std::make_unique<Normalization>(node, activation); },
  };
}

}  // namespace

void add_normalization_kernels(kit::Registry& registry) {
  for (const char* op : {"BatchNormalization", "InstanceNormalization", "GroupNormalization"}) {
    registry.kernel(op, steps_with({}));
  }
}

void fuse_normalizations(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node norm) {
    if (!is_normalization(norm) || !supports(norm).empty()) {
      return;
    }
    const std::optional<ActivationMatch> match = match_activation(graph, norm.output());
    if (!match) {
      return;
    }
    kit::Fusion fusion{
        .members = {norm}, .outputs = {match->members.back().output()}, .steps = steps_with(match->activation)};
    fusion.members.insert(fusion.members.end(), match->members.begin(), match->members.end());
    fusion.name = joined_operators(fusion.members);
    for (std::size_t index = 0; index < norm.input_count(); ++index) {
      fusion.inputs.push_back(norm.input(index));
    }
    graph.fuse(std::move(fusion));
  });
}

}  // namespace tenon::cpu::spatial
