// Chooses a layer's method, and packs its weights for it.
#include "ops/convolution/layer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "gemm/int8_weights.hpp"
#include "ops/convolution/direct.hpp"
#include "ops/convolution/onednn_method.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu::convolution {
namespace {

/// Winograd's floats take sixteen times the bytes of quantized weights, and gain nothing on an int8 GEMM.
/// So they serve only layers with a floating-point input, few weights and many pixels.
bool suits_winograd(const QuantizedWeights& weights, const Problem& problem) {
  constexpr std::int64_t most_kernels = std::int64_t{128} * 256;
  constexpr std::int64_t fewest_image_pixels = 512;
  return !weights.input_quantization && problem.inputs * problem.outputs <= most_kernels &&
         problem.windows.output_pixels() >= fewest_image_pixels;
}

void keep_float32(KernelChoice& choice, const char* reason) {
  if (choice.uses_bfloat16()) {
    choice = {choice.library, Arithmetic::float32, reason};
  }
}

}  // namespace

Layer::Layer(kit::Node node, std::size_t member, Recipe recipe, const Backend& backend)
    : node_(node), member_(member), recipe_(std::move(recipe)), backend_(&backend) {
  const kit::Node conv = kit::member_of(node, member);
  transposed_ = conv.is("ConvTranspose");
  groups_ = conv.integer("group");
  if (const std::optional<QuantizedWeights>& quantized = recipe_.quantized) {
    weights_ = kit::member_of(node, member + quantized->member).input(quantized->input);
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

Filter Layer::filter(const std::byte* stored, kit::Sizes shape) const {
  StoredWeights weights{stored, weights_.dtype(), recipe_.affine.scale};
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
  const kit::Node conv = kit::member_of(sized, member_);
  if (conv.output().count() == 0) {
    kit::unsupported("the output is empty");
  }
  Problem problem{
      .windows = windows_of(conv),
      .groups = groups_,
      .inputs = conv.input(0).size(1),
      .outputs = conv.output().size(1),
      .transposed = transposed_,
      .input_quantization = recipe_.quantized ? recipe_.quantized->input_quantization : std::nullopt,
      .epilogue = recipe_.epilogue,
      .threads = sized.host().thread_count(),
  };
  problem.choice = within_limits(backend_->choose(workload_of(typical(problem))), problem);
  return problem;
}

/// Networks halve their images as they double their channels, as from 56 pixels by 64 channels to 7 by 512.
Problem Layer::typical(Problem problem) const {
  constexpr double side_times_channels = 56 * 64;
  constexpr std::int64_t least_side = 7;
  constexpr std::int64_t sides_per_sequence = 4;
  constexpr std::int64_t largest_batch = 4;
  const double channels = std::sqrt(static_cast<double>(problem.inputs) * static_cast<double>(problem.outputs));
  const std::int64_t side = std::max(least_side, static_cast<std::int64_t>(side_times_channels / channels));
  const kit::Node conv = kit::member_of(node_, member_);
  const kit::Tensor input = conv.input(0);
  Windows& windows = problem.windows;
  std::int64_t index = input.rank();
  for (Axis* axis : {&windows.width, &windows.height, &windows.depth}) {
    --index;
    if (index >= 2 && input.size(index) == TENON_UNKNOWN) {
      axis->input = input.rank() == 3 ? sides_per_sequence * side : side;
      // Padding at the end of a kernel of one tap shows only in the sizes, and such an axis is no identity.
      axis->output = axis->input + (axis->kernel == 1 && axis->pad_end != 0 ? 1 : 0);
    }
  }
  if (input.size(0) == TENON_UNKNOWN) {
    windows.batch = std::min(largest_batch, divide_up(least_side * least_side, windows.output_pixels()));
  }
  return problem;
}

Workload Layer::workload_of(const Problem& likely) const {
  const std::int64_t depth = likely.group_inputs() * likely.windows.taps();
  const bool is_int8 = Direct::writes_quantized(likely) && depth <= most_int8_terms;
  const kit::Node conv = kit::member_of(node_, member_);
  const DType dtype = likely.input_quantization ? DType::float32 : conv.output().dtype();
  const bool has_fixed_windows = is_constant() && groups_ == 1 && likely.windows.taps() > 1 &&
                                 std::ranges::count(conv.input(0).shape().subspan(2), TENON_UNKNOWN) == 0;
  const FixedWindows windows = transposed_ ? FixedWindows::transposed : FixedWindows::plain;
  return {
      .dtype = is_int8 ? DType::uint8 : dtype,
      .rows = likely.windows.batch * (transposed_ ? likely.windows.input_pixels() : likely.windows.output_pixels()),
      .columns = likely.outputs,
      .depth = depth,
      .is_depthwise = likely.is_depthwise(),
      .is_exact = likely.input_quantization.has_value(),
      .windows = has_fixed_windows ? windows : FixedWindows::none,
  };
}

KernelChoice Layer::within_limits(KernelChoice choice, const Problem& problem) const {
  if (recipe_.decides_index) {
    keep_float32(choice, "decides a shape or an index");
  } else if (!is_constant()) {
    keep_float32(choice, "weights are fed");
  } else if (choice.uses_bfloat16() && !problem.is_depthwise() && problem.group_inputs() % 2 != 0) {
    // oneDNN completes the last pair with the next pixel's first channel, and a zero weight does not keep out its NaN.
    if (choice.uses_onednn() && !backend_->insists_on_onednn()) {
      choice = backend_->without_onednn(workload_of(problem), nullptr);
    }
    if (choice.uses_onednn() || !Direct::copies_input(problem)) {
      keep_float32(choice, "an odd number of channels");
    }
  }
  return choice;
}

const char* Layer::refuse_onednn_integers() const {
  return integer_refusal_.get([&]() -> const char* {
    // oneDNN's sums pass through float32, and only ConvInteger shows them as they are.
    constexpr float most_exact_magnitudes = 0x1p24F / 255;
    const bool shows_sums = kit::member_of(node_, member_).is("ConvInteger");
    const Filter integers = integer_filter();
    std::vector<float> row(weights_.count() / weights_.size(0));
    for (std::int64_t output = 0; output < weights_.size(0); ++output) {
      integers(output, row);
      if (const auto [lowest, highest] = std::ranges::minmax(row); lowest < INT8_MIN || highest > INT8_MAX) {
        return "oneDNN takes no zero points for weights";
      }
      const auto add_magnitude = [](float sum, float weight) { return sum + std::abs(weight); };
      if (shows_sums && std::accumulate(row.begin(), row.end(), 0.0F, add_magnitude) > most_exact_magnitudes) {
        return "oneDNN would round these sums";
      }
    }
    return nullptr;
  });
}

std::unique_ptr<Method> Layer::choose_method(Problem& problem) const {
  const Problem likely = typical(problem);
  if (problem.choice.uses_onednn()) {
    const char* const refusal = problem.choice.arithmetic == Arithmetic::int8 ? refuse_onednn_integers() : nullptr;
    if (refusal == nullptr) {
      if (auto method = OnednnMethod::create(node_.host(), problem, likely, backend_->insists_on_onednn())) {
        return method;
      }
    }
    const char* const reason = refusal != nullptr ? refusal : "oneDNN has no fast code for these sizes";
    problem.choice = within_limits(backend_->without_onednn(workload_of(likely), reason), problem);
  }
  return highway_method(problem, likely);
}

std::unique_ptr<Method> Layer::highway_method(Problem& problem, const Problem& likely) const {
  if (transposed_) {
    return is_constant() && has_whole_phases(likely) ? polyphase_method(problem) : transposed_method(problem);
  }
  if (problem.is_depthwise() || has_narrow_groups(problem)) {
    if (!problem.is_depthwise()) {
      keep_float32(problem.choice, "few channels in a group");
    }
    return depthwise_method(problem);
  }
  if (has_few_outputs(likely)) {
    keep_float32(problem.choice, "few output channels");
    return few_outputs_method(problem);
  }
  // Weights that are fed would have to be transformed on every call.
  if (backend_->allows_winograd() && is_constant() && !problem.choice.uses_bfloat16() &&
      (!recipe_.quantized || suits_winograd(*recipe_.quantized, likely))) {
    const auto direct_weights = [this](kit::Host host, const Method& direct) {
      return reinterpret_cast<const float*>(
          slot_of(direct).get([&] { return pack_floats(host, direct); }).floats.get());
    };
    if (const std::optional<Packing> packing = winograd_packing(likely)) {
      return winograd_method(problem, *packing, direct_weights);
    }
    if (suits_winograd_1d(likely)) {
      return winograd_1d_method(problem, direct_weights);
    }
  }
  return std::make_unique<Direct>(problem);
}

Filter Layer::finite_filter() const {
  return [stored = filter(constant_weights_, weights_.shape())](std::int64_t output, std::span<float> row) {
    stored(output, row);
    if (!is_finite(row)) {
      kit::unsupported("a weight is not finite");
    }
  };
}

Filter Layer::integer_filter() const {
  return plain_filter({constant_weights_, weights_.dtype(), {}, recipe_.quantized->zero_points});
}

Layer::Packed Layer::pack_floats(kit::Host host, const Method& method) const {
  Packed packed{allocate_weights(method.packed_floats() * sizeof(float))};
  method.pack(host, finite_filter(), reinterpret_cast<float*>(packed.floats.get()));
  return packed;
}

Layer::Packed Layer::pack_int8(Packing packing) const {
  const std::int64_t outputs = weights_.size(0) / groups_;
  const std::int64_t taps = kit::product(weights_.shape().subspan(2));
  const std::int64_t depth = weights_.size(1) * taps;
  const std::int64_t taps_in_piece = packing == Packing::int8_by_row ? weights_.size(-1) : 1;
  const TapOrder order{taps, packing == Packing::int8_whole ? 1 : taps / taps_in_piece};
  Packed packed;
  for (std::int64_t first = 0; first < weights_.size(0); first += outputs) {
    const auto own = [&](std::span<const float> numbers) { return numbers.subspan(first, outputs); };
    packed.int8.push_back(pack_int8_weights({node_, weights_, depth, outputs, true, first * depth},
                                            own(recipe_.affine.scale), own(recipe_.quantized->zero_points), order));
  }
  return packed;
}

LayerWeights Layer::weights(const Method& method) const {
  if (method.packing() == Packing::onednn) {
    const auto& format = static_cast<const OnednnMethod&>(method).format();
    const std::byte* const packed = packed_for_onednn_.in_format(format, [&](std::byte* target) {
      const bool has_integers = method.input_type() == DType::uint8;
      method.pack(node_.host(), has_integers ? integer_filter() : finite_filter(), reinterpret_cast<float*>(target));
      node_.evict(weights_);
    });
    return {reinterpret_cast<const float*>(packed), bias_.data(), {}, recipe_.affine.scale.data()};
  }
  const Packed& packed = slot_of(method).get([&] {
    Packed fresh = is_int8(method.packing()) ? pack_int8(method.packing()) : pack_floats(node_.host(), method);
    node_.evict(weights_);
    return fresh;
  });
  return {reinterpret_cast<const float*>(packed.floats.get()), bias_.data(), packed.int8};
}

}  // namespace tenon::cpu::convolution
