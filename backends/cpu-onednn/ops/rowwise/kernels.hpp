// The kernels that work on whole rows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "int8/values.hpp"
#include "layouts/channels_last.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// The fewest rows that are worth a thread.
inline std::int64_t rows_per_thread(std::int64_t row_length) {
  constexpr std::int64_t elements_per_thread = 8192;
  return elements_per_thread / std::max<std::int64_t>(row_length, 16);
}

/// Takes the first input with its channels last if it arrives so, and says whether it does.
inline bool keep_channels_last(const kit::Preparation& node) {
  const bool keeps = arrives_channels_last(node, 0) && node.input(0).dtype() == DType::float32;
  if (keeps) {
    want_channels_last(node, 0);
  }
  return keeps;
}

/// LayerNormalization and RMSNormalization.
void add_normalization_kernels(kit::Registry& registry);

/// What a normalisation is fused with.
struct NormalizationFusion {
  /// The node reads the normalisation's own inputs, with the first term of an Add in place of its data, and then the
  /// second term. If the sum is read elsewhere, it is the second output.
  bool adds = false;
  /// Of a fake quantization of the result, which is then stored quantized.
  std::optional<Quantization> quantization = std::nullopt;
};

kit::KernelSteps layer_normalization_steps(const NormalizationFusion& fusion = {});

void add_softmax_kernels(kit::Registry& registry);
void add_reduction_kernels(kit::Registry& registry);
void add_cumulative_sum_kernel(kit::Registry& registry);
/// ArgMax, ArgMin and TopK.
void add_ranking_kernels(kit::Registry& registry);

}  // namespace tenon::cpu
