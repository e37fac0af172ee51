// Converts between the dense and the channels-last layout.
#include "layouts/channels_last.hpp"

#include <array>

#include "base/strided_copy.hpp"
#include "tenon/kit/half.hpp"

namespace tenon::cpu {
namespace {

void convert(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  if (source.count() == 0) {
    return;
  }
  if (source.layout() == &widened_channels_last) {
    for_each_stored_element(call.host(), source.shape(), [&](std::int64_t dense, std::int64_t stored) {
      target.data<kit::Float16>()[dense] = kit::Float16(source.data<float>()[stored]);
    });
  } else if (target.layout() == &widened_channels_last) {
    for_each_stored_element(call.host(), source.shape(), [&](std::int64_t dense, std::int64_t stored) {
      target.data<float>()[stored] = source.data<kit::Float16>()[dense];
    });
  } else {
    const std::array shape{source.size(0), source.size(1), kit::product(source.shape().subspan(2))};
    const std::array<std::int64_t, 3> dense{shape[1] * shape[2], shape[2], 1};
    const std::array<std::int64_t, 3> stored{shape[1] * shape[2], 1, shape[1]};
    const bool to_dense = target.layout() == nullptr;
    StridedCopy(shape, to_dense ? stored : dense, to_dense ? dense : stored, bits_of(source.dtype()) / 8)
        .run(call.host(), source.data(), target.data());
  }
}

std::uint64_t stored_bytes(const tenon_layout* layout, const tenon_tensor* tensor) {
  const kit::Tensor stored(tensor);
  return byte_size(layout == &widened_channels_last ? DType::float32 : stored.dtype(), stored.count());
}

tenon_status guarded_convert(const tenon_layout* /*layout*/, const tenon_call* call, tenon_error* error) {
  return kit::guard(error, [&] { convert({call, error}); });
}

}  // namespace

const tenon_layout channels_last{sizeof(tenon_layout), "channels-last", nullptr, stored_bytes, guarded_convert};
const tenon_layout widened_channels_last{sizeof(tenon_layout), "widened channels-last", nullptr, stored_bytes,
                                         guarded_convert};

}  // namespace tenon::cpu
