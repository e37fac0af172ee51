// Converts between the dense and the narrowed layout.
#include "layouts/narrowed.hpp"

#include <array>

#include "layouts/widened.hpp"

namespace tenon::cpu {
namespace {

void convert_narrowed(const kit::Call& call) {
  constexpr std::int64_t elements_per_thread = 32768;
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  const DType from = stored_type(source);
  const DType to = stored_type(target);
  call.host().parallel_ranges(source.count(), elements_per_thread, [&](std::int64_t begin, std::int64_t end, int) {
    if (from == DType::float32) {
      narrow(to, source.data<float>() + begin, target.data() + 2 * begin, end - begin);
    } else if (to == DType::float32) {
      widen(from, source.data() + 2 * begin, target.data<float>() + begin, end - begin);
    } else {
      for (std::array<float, 1024> floats; begin < end; begin += std::ssize(floats)) {
        const std::int64_t count = std::min(std::ssize(floats), end - begin);
        widen(from, source.data() + 2 * begin, floats.data(), count);
        narrow(to, floats.data(), target.data() + 2 * begin, count);
      }
    }
  });
}

}  // namespace

const tenon_layout narrowed{
    .size = sizeof(tenon_layout),
    .name = "bfloat16",
    .byte_size = [](const tenon_layout* /*layout*/, const tenon_tensor* tensor) -> std::uint64_t {
      return byte_size(DType::bfloat16, kit::Tensor(tensor).count());
    },
    .convert = [](const tenon_layout* /*layout*/, const tenon_call* call,
                  tenon_error* error) { return kit::guard(error, [&] { convert_narrowed({call, error}); }); },
};

DType stored_type(DType dtype, const tenon_layout* layout) {
  if (layout == &narrowed || layout == &narrowed_channels_last) {
    return DType::bfloat16;
  }
  return layout == &widened || layout == &widened_channels_last ? DType::float32 : dtype;
}

}  // namespace tenon::cpu
