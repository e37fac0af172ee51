// Finds oneDNN's names for activations, and runs the steps that it has none for.
#include "onednn/post_ops.hpp"

#include <hwy/detect_compiler_arch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace tenon::cpu::onednn {
namespace {

using Kind = kit::Activation::Kind;

/// oneDNN promises nothing about NaN. The tests hold its x86 code to what is assumed here.
constexpr bool has_known_nan_rules = HWY_ARCH_X86;
/// oneDNN takes 32, and a Relu is two.
constexpr std::size_t most_activations = 8;
constexpr std::int64_t block_floats = 2048;

bool append_activation(Attributes& attributes, kit::Activation activation, bool is_finite) {
  const auto append = [&](dnnl_alg_kind_t algorithm, float alpha = 0, float beta = 0) {
    attributes.append_eltwise(algorithm, alpha, beta);
    return true;
  };
  if (!is_finite && !has_known_nan_rules) {
    return false;
  }
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    // Its Relu turns NaN into 0. An Elu of no depth keeps it, and adding 0 then turns -0 into 0.
    case Kind::relu:
      return is_finite ? append(dnnl_eltwise_relu) : append(dnnl_eltwise_elu) && append(dnnl_eltwise_linear, 1);
    case Kind::clip: return is_finite && alpha <= beta && append(dnnl_eltwise_clip, alpha, beta);
    case Kind::leaky_relu: return alpha != 0 && std::isfinite(alpha) && append(dnnl_eltwise_relu, alpha);
    case Kind::sigmoid: return append(dnnl_eltwise_logistic);
    case Kind::tanh: return append(dnnl_eltwise_tanh);
    case Kind::swish: return append(dnnl_eltwise_swish, alpha);
    case Kind::hard_sigmoid: return is_finite && append(dnnl_eltwise_hardsigmoid, alpha, beta);
    case Kind::hard_swish: return append(dnnl_eltwise_hardswish, 1.0F / 6, 0.5F);
    case Kind::gelu: return is_finite && append(dnnl_eltwise_gelu_erf);
    case Kind::gelu_tanh: return append(dnnl_eltwise_gelu_tanh);
    default: return false;
  }
}

kit::Activation as_activation(Clamp clamp) {
  const bool is_relu = clamp.lowest == 0 && clamp.highest == std::numeric_limits<float>::infinity();
  return {is_relu ? Kind::relu : Kind::clip, clamp.lowest, clamp.highest};
}

}  // namespace

PostOps::PostOps(Attributes& attributes, const Epilogue& epilogue, bool has_addend, bool has_finite_sums)
    : rest_(epilogue), has_addend_(has_addend) {
  if (rest_.requantization) {
    return;
  }
  adds_to_output_ = has_addend && rest_.combine == nullptr;
  if (adds_to_output_) {
    attributes.append_sum();
  }
  const bool is_finite = has_finite_sums && !adds_to_output_;
  if (rest_.clamp && !append_activation(attributes, as_activation(*rest_.clamp), is_finite)) {
    return;
  }
  rest_.clamp.reset();
  for (std::size_t count = 0; count < most_activations && !rest_.activations.empty(); ++count) {
    const Activation& next = rest_.activations.front();
    if (!append_activation(attributes, {next.kind, next.alpha, next.beta}, is_finite)) {
      return;
    }
    rest_.activations.erase(rest_.activations.begin());
  }
}

void PostOps::finish(kit::Host host, Source results, Source addend, Target output, std::int64_t rows,
                     std::int64_t columns) const {
  constexpr std::int64_t values_per_thread = 16384;
  if (!has_addend_ || adds_to_output_) {
    addend = {};
  }
  // Only the bias of a requantization tells one column from another.
  const std::int64_t run = rest_.requantization ? columns : rows * columns;
  host.parallel_ranges(rows * columns, values_per_thread, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    while (begin < end) {
      const std::int64_t count = std::min({block_floats, end - begin, run - begin % run});
      finish_block(results + begin, addend + begin, output + begin, count, begin % run);
      begin += count;
    }
  });
}

void PostOps::finish_block(Source results, Source addend, Target output, std::int64_t count,
                           std::int64_t column) const {
  alignas(cache_line) std::array<float, block_floats> buffer;
  alignas(cache_line) std::array<float, block_floats> addends;
  const bool is_in_place = results.data == output.data && output.dtype == DType::float32;
  float* const values = is_in_place ? output.floats() : buffer.data();
  if (!is_in_place) {
    copy_values({results, 0, values, 0, 1, count});
  }
  if (const auto& step = rest_.requantization) {
    requantize(values, 1, count, count, step->quantization, step->bias.empty() ? nullptr : &step->bias[column]);
  }
  if (addend && rest_.combine == nullptr) {
    add_values({addend, 0, values, 0, 1, count});
  } else if (addend) {
    copy_values({addend, 0, addends.data(), 0, 1, count});
  }
  if (rest_.clamp) {
    clip_({{values}, values, count, rest_.clamp->lowest, rest_.clamp->highest});
  }
  rest_.finish(values, addends.data(), 1, count, count);
  if (!is_in_place) {
    copy_values({values, 0, output, 0, 1, count});
  }
}

}  // namespace tenon::cpu::onednn
