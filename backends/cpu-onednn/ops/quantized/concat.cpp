// Concat of quantized images: each input is requantized as it is copied.
#include "base/arithmetic.hpp"
#include "int8/layout.hpp"
#include "ops/quantized/kernels.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t values_per_thread = 16384;

void concatenate(const kit::Call& call, Quantization quantization) {
  const std::int64_t channels = call.output().size(1);
  const Target output = start_values(call.output(), quantization);
  const auto copy_pixels = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    Target target = output + begin * channels;
    for (std::size_t index = 0; index < call.node().input_count(); ++index) {
      const kit::Tensor input = call.input(index);
      const std::int64_t own = input.size(1);
      copy_values({values_of(input) + begin * own, own, target, channels, end - begin, own});
      target = target + own;
    }
  };
  call.host().parallel_ranges(call.output().count() / channels, divide_up(values_per_thread, channels), copy_pixels);
}

}  // namespace

kit::KernelSteps quantized_concat_steps(Quantization quantization) {
  return {.prepare = [quantization](const kit::Preparation& preparation) {
    for (std::size_t input = 0; input < preparation.input_count(); ++input) {
      want_values(preparation, input);
    }
    make_values(preparation, quantization);
    return kit::prepared([quantization](const kit::Call& call) { concatenate(call, quantization); });
  }};
}

}  // namespace tenon::cpu
