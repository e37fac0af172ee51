// Chooses a layer's method, and packs its weights for it.
#include "convolution/layer.hpp"

#include <algorithm>
#include <utility>

#include "convolution/direct.hpp"
#include "patterns.hpp"

namespace tenon::cpu::convolution {
namespace {

/// Winograd's floats take sixteen times the bytes of quantised weights, and gain nothing on products of integers.
/// So they serve only layers with a real input, few weights and many pixels.
bool suits_winograd(const QuantizedWeights& weights, const Problem& problem) {
  constexpr std::int64_t most_kernels = std::int64_t{128} * 256;
  constexpr std::int64_t fewest_pixels = 512;
  return !weights.input_coding && problem.inputs * problem.outputs <= most_kernels &&
         problem.windows.output_pixels() >= fewest_pixels;
}

SpillSample sample_spills(const Filter& filter, kit::Sizes shape) {
  const std::int64_t outputs = std::min<std::int64_t>(shape[0], 16);
  const std::int64_t taps = kit::product(shape.subspan(2));
  std::vector<float> weights(shape[1] * taps);
  SpillSample sample;
  for (std::int64_t output = 0; output < outputs; ++output) {
    filter(output * shape[0] / outputs, weights);
    for (std::int64_t second = taps; second < std::ssize(weights); second += 2 * taps) {
      for (std::int64_t index = second; index < second + taps; ++index) {
        sample.add(static_cast<int>(weights[index - taps]), static_cast<int>(weights[index]));
      }
    }
  }
  return sample;
}

}  // namespace

Layer::Layer(kit::Node node, std::size_t member, Recipe recipe, const Backend& backend)
    : node_(node), member_(member), recipe_(std::move(recipe)), backend_(&backend) {
  const kit::Node conv = member_of(node, member);
  transposed_ = conv.is("ConvTranspose");
  groups_ = conv.integer("group");
  if (const std::optional<QuantizedWeights>& quantized = recipe_.quantized) {
    weights_ = member_of(node, member + quantized->member).input(quantized->input);
    if (quantized->input_coding) {
      for (const float scale : recipe_.affine.scale) {
        code_scale_.push_back(scale * quantized->input_coding->step);
      }
      code_scale_.resize(code_scale_.size() + bias_slack);
      suits_quads_ = weights_suit_quads(*quantized);
    }
  } else {
    weights_ = conv.input(1);
    stored_bias_ = conv.input(2);
  }
  if (is_constant()) {
    constant_weights_ = node.constant_unaligned(weights_);
    const auto channels = static_cast<std::size_t>(conv.output().size(1));
    bias_.resize(channels + bias_slack);
    fold_bias(stored_bias_ ? node.constant_unaligned(stored_bias_) : nullptr, {bias_.data(), channels});
  }
}

bool Layer::weights_suit_quads(const QuantizedWeights& quantized) const {
  const PanelFormat format = panel_format();
  // With any other zero point, a centred weight may not fit in an int8.
  const float middle = is_signed(weights_.dtype()) ? 0 : 128;
  return std::ranges::all_of(quantized.zero_points, [&](float zero_point) { return zero_point == middle; }) &&
         sample_spills(filter(node_.constant_unaligned(weights_), weights_.shape(), false), weights_.shape())
             .suits(format.quads, format.width);
}

Filter Layer::filter(const std::byte* stored, kit::Sizes shape, bool is_scaled) const {
  StoredWeights weights{stored, weights_.dtype()};
  if (is_scaled) {
    weights.scale = recipe_.affine.scale;
  }
  if (recipe_.quantized) {
    weights.zero_points = recipe_.quantized->zero_points;
  }
  return transposed_ ? transposed_filter(weights, shape, groups_) : plain_filter(weights);
}

void Layer::fold_bias(const std::byte* stored, std::span<float> folded) const {
  if (stored != nullptr) {
    plain_filter({stored, stored_bias_.dtype()})(0, folded);
  } else {
    std::ranges::fill(folded, 0.0F);
  }
  for (std::size_t channel = 0; channel < recipe_.affine.scale.size(); ++channel) {
    folded[channel] = folded[channel] * recipe_.affine.scale[channel] + recipe_.affine.shift[channel];
  }
}

Problem Layer::problem(kit::Node sized) const {
  const kit::Node conv = member_of(sized, member_);
  return {
      .windows = windows_of(conv),
      .groups = groups_,
      .inputs = conv.input(0).size(1),
      .outputs = conv.output().size(1),
      .transposed = transposed_,
      .input_coding = recipe_.quantized ? recipe_.quantized->input_coding : std::nullopt,
      .suits_quads = suits_quads_,
      .epilogue = recipe_.epilogue,
      .threads = sized.host().thread_count(),
  };
}

std::unique_ptr<Method> Layer::choose_method(const Problem& problem) const {
  if (transposed_) {
    return transposed_method(problem);
  }
  if (problem.is_depthwise() || has_narrow_groups(problem)) {
    return depthwise_method(problem);
  }
  if (std::unique_ptr<Method> method = few_outputs_method(problem)) {
    return method;
  }
  // Weights that are fed would have to be transformed on every call.
  if (backend_->allows_winograd() && is_constant() &&
      (!recipe_.quantized || suits_winograd(*recipe_.quantized, problem))) {
    const auto direct_weights = [this](kit::Host host, const Method& direct) {
      const Packed& made =
          packed_.at(static_cast<std::size_t>(direct.packing())).get([&] { return pack(host, direct); });
      return reinterpret_cast<const float*>(made.buffer.get());
    };
    if (std::unique_ptr<Method> method = winograd_method(problem, direct_weights)) {
      return method;
    }
  }
  return std::make_unique<Direct>(problem);
}

Layer::Packed Layer::pack(kit::Host host, const Method& method) const {
  const Filter stored = filter(constant_weights_, weights_.shape(), !holds_integers(method.packing()));
  const Filter checked = [&](std::int64_t output, std::span<float> row) {
    stored(output, row);
    if (!is_finite(row)) {
      kit::unsupported("a weight is not finite");
    }
  };
  WeightBuffer buffer = allocate_weights(method.packed_floats() * sizeof(float));
  auto* const floats = reinterpret_cast<float*>(buffer.get());
  method.pack(host, checked, floats);
  return {std::move(buffer), method.tabulate(host, floats)};
}

Weights Layer::weights(const Method& method) const {
  const Packed& made = packed_.at(static_cast<std::size_t>(method.packing())).get([&] {
    Packed fresh = pack(node_.host(), method);
    node_.evict(weights_);
    return fresh;
  });
  return {reinterpret_cast<const float*>(made.buffer.get()), bias_.data(), code_scale_.data(), made.code_panels.data()};
}

}  // namespace tenon::cpu::convolution
