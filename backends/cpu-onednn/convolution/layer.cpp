// Chooses a layer's method, and packs its weights for it.
#include "convolution/layer.hpp"

#include <algorithm>
#include <utility>

#include "convolution/direct.hpp"

namespace tenon::cpu::convolution {

Layer::Layer(kit::Node conv, Tail tail, const Backend& backend)
    : conv_(conv),
      tail_(std::move(tail)),
      transposed_(conv.is("ConvTranspose")),
      groups_(conv.integer("group")),
      backend_(&backend) {
  if (is_constant()) {
    const auto channels = static_cast<std::size_t>(conv.output().size(1));
    bias_.resize(channels + bias_slack);
    fold_bias(conv.input(2) ? conv.constant_unaligned(conv.input(2)) : nullptr, {bias_.data(), channels});
  }
}

Filter Layer::filter(const std::byte* stored, kit::Sizes shape) const {
  const StoredWeights weights{stored, conv_.input(1).dtype(), tail_.scale};
  return transposed_ ? transposed_filter(weights, shape, groups_) : plain_filter(weights);
}

void Layer::fold_bias(const std::byte* stored, std::span<float> folded) const {
  if (stored != nullptr) {
    plain_filter({stored, conv_.input(2).dtype()})(0, folded);
  } else {
    std::ranges::fill(folded, 0.0F);
  }
  for (std::size_t channel = 0; channel < tail_.scale.size(); ++channel) {
    folded[channel] = folded[channel] * tail_.scale[channel] + tail_.shift[channel];
  }
}

Problem Layer::problem(kit::Node sized) const {
  return {
      .windows = windows_of(sized),
      .groups = groups_,
      .inputs = sized.input(0).size(1),
      .outputs = sized.output().size(1),
      .transposed = transposed_,
      .epilogue = tail_.epilogue,
      .threads = sized.host().thread_count(),
  };
}

std::unique_ptr<Method> Layer::choose_method(const Problem& problem) const {
  if (transposed_) {
    return transposed_method(problem);
  }
  if (problem.is_depthwise()) {
    return depthwise_method(problem);
  }
  // Weights that are fed would have to be transformed on every call.
  if (backend_->allows_winograd() && is_constant()) {
    if (std::unique_ptr<Method> method = winograd_method(problem)) {
      return method;
    }
  }
  return std::make_unique<Direct>(problem);
}

const float* Layer::weights(const Method& method) {
  WeightBuffer& packed = packed_.at(static_cast<std::size_t>(method.packing()));
  if (!packed) {
    const kit::Tensor stored = conv_.input(1);
    WeightBuffer buffer =
        backend_->weight_memory().allocate(static_cast<std::size_t>(method.packed_floats()) * sizeof(float));
    method.pack(conv_.host(), filter(conv_.constant_unaligned(stored), stored.shape()),
                reinterpret_cast<float*>(buffer.get()));
    conv_.evict(stored);
    packed = std::move(buffer);
  }
  return reinterpret_cast<const float*>(packed.get());
}

}  // namespace tenon::cpu::convolution
