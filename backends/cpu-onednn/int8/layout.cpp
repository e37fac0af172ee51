// Reads and writes the quantized layout, and converts it to dense floats.
#include "int8/layout.hpp"

#include <cstring>

#include "base/arithmetic.hpp"
#include "layouts/image_operands.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t header_bytes = cache_line;

void dequantize_stored(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  if (source.layout() == nullptr) {
    kit::failed("floats have no scale, so only the kernel that quantizes them can store them in this layout");
  }
  const Source values = values_of(source);
  if (source.layout() == &quantized_dense) {
    copy_values(call.host(), values, target.data<float>(), source.count());
    return;
  }
  for_each_stored_element(call.host(), source.shape(), [&](std::int64_t dense, std::int64_t stored) {
    const int multiple = static_cast<int>(values.data[stored]) - values.quantization.zero_point;
    target.data<float>()[dense] = static_cast<float>(multiple) * values.quantization.scale;
  });
}

constexpr tenon_layout quantized_layout{
    .size = sizeof(tenon_layout),
    .name = "quantized",
    .byte_size = [](const tenon_layout* /*layout*/, const tenon_tensor* tensor) -> std::uint64_t {
      return header_bytes + kit::Tensor(tensor).count();
    },
    .convert = [](const tenon_layout* /*layout*/, const tenon_call* call,
                  tenon_error* error) { return kit::guard(error, [&] { dequantize_stored({call, error}); }); },
};

}  // namespace

const tenon_layout quantized_dense = quantized_layout;

DType want_values(const kit::Preparation& preparation, std::size_t input) {
  if (preparation.arriving_layout(input) == &quantized_layout) {
    preparation.want_layout(input, &quantized_layout);
    return DType::uint8;
  }
  want_image(preparation, input);
  return DType::float32;
}

void make_values(const kit::Preparation& preparation, std::optional<Quantization> quantization) {
  if (quantization) {
    preparation.make_layout(0, &quantized_layout);
  } else {
    make_image(preparation);
  }
}

Source values_of(kit::Tensor input) {
  if (!input || (input.layout() != &quantized_layout && input.layout() != &quantized_dense)) {
    return input ? input.data<float>() : nullptr;
  }
  Quantization quantization;
  std::memcpy(&quantization, input.data(), sizeof quantization);
  return {input.data() + header_bytes, DType::uint8, quantization};
}

Target start_values(kit::Tensor output, std::optional<Quantization> quantization) {
  if (!quantization) {
    return output.data<float>();
  }
  std::memcpy(output.data(), &*quantization, sizeof *quantization);
  return {output.data() + header_bytes, DType::uint8, *quantization};
}

}  // namespace tenon::cpu
