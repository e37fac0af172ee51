// Concat of quantised images: each input is coded again as it is copied.
#include "arithmetic.hpp"
#include "codes/kernels.hpp"
#include "codes/layout.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t values_per_thread = 16384;

void concatenate(const kit::Call& call, Coding coding) {
  const std::int64_t channels = call.output().size(1);
  const Target output = start_values(call.output(), coding);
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

kit::KernelSteps coded_concat_steps(Coding coding) {
  return {.prepare = [coding](const kit::Preparation& preparation) {
    for (std::size_t input = 0; input < preparation.input_count(); ++input) {
      want_values(preparation, input);
    }
    make_values(preparation, coding);
    return kit::prepared([coding](const kit::Call& call) { concatenate(call, coding); });
  }};
}

}  // namespace tenon::cpu
