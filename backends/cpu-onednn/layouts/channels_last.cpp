// Converts between the dense and the channels-last layout.
#include "layouts/channels_last.hpp"

#include <array>

#include "base/strided_copy.hpp"
#include "layouts/narrowed.hpp"
#include "tenon/kit/half.hpp"

namespace tenon::cpu {
namespace {

template <typename Visit>
void with_float_type(DType dtype, const Visit& visit) {
  if (dtype == DType::float16) {
    visit(kit::Float16());
  } else if (dtype == DType::bfloat16) {
    visit(kit::BFloat16());
  } else {
    visit(0.0F);
  }
}

template <typename From, typename To>
void convert_floats(kit::Host host, kit::Tensor source, kit::Tensor target) {
  const From* const from = source.data<From>();
  To* const to = target.data<To>();
  const bool to_dense = target.layout() == nullptr;
  for_each_stored_element(host, source.shape(), [=](std::int64_t dense, std::int64_t stored) {
    to[to_dense ? dense : stored] = To(static_cast<float>(from[to_dense ? stored : dense]));
  });
}

void convert(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  if (source.count() == 0) {
    return;
  }
  if (stored_type(source) != stored_type(target)) {
    with_float_type(stored_type(source), [&]<typename From>(From) {
      with_float_type(stored_type(target),
                      [&]<typename To>(To) { convert_floats<From, To>(call.host(), source, target); });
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
  return byte_size(stored_type(stored.dtype(), layout), stored.count());
}

tenon_status guarded_convert(const tenon_layout* /*layout*/, const tenon_call* call, tenon_error* error) {
  return kit::guard(error, [&] { convert({call, error}); });
}

}  // namespace

const tenon_layout channels_last{sizeof(tenon_layout), "channels-last", nullptr, stored_bytes, guarded_convert};
const tenon_layout widened_channels_last{sizeof(tenon_layout), "widened channels-last", nullptr, stored_bytes,
                                         guarded_convert};
const tenon_layout narrowed_channels_last{sizeof(tenon_layout), "bfloat16 channels-last", nullptr, stored_bytes,
                                          guarded_convert};

}  // namespace tenon::cpu
