// Activations that are stored as float32 or bfloat16 or quantized to 8 bits, and the conversions between them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "simd/activation.hpp"
#include "tenon/dtype.hpp"
#include "tenon/kit/host.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::cpu {

inline bool is_8_bit(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }

/// What turns an int8 into the uint8 of the same rank.
inline std::int32_t uint8_shift(DType dtype) { return dtype == DType::int8 ? 128 : 0; }

/// A uint8 `q` stands for `scale * (q - zero_point)`. An int8 is first shifted to uint8, and so is its zero point.
struct Quantization {
  float scale = 1;
  std::int32_t zero_point = 0;
  /// That shift, which is also what NaN becomes, since QuantizeLinear stores 0 for it.
  std::int32_t shift = 0;

  bool operator==(const Quantization&) const = default;
};

/// A pointer to float32, bfloat16, uint8, int8 or int32 elements, which may be null. Floats that are known to be
/// dequantized may keep their quantization too.
template <typename Byte>
struct Values {
  using Float = std::conditional_t<std::is_const_v<Byte>, const float, float>;

  Values() = default;
  Values(Float* floats) : data(reinterpret_cast<Byte*>(floats)) {}  // NOLINT(google-explicit-constructor)
  Values(Byte* start, DType type, Quantization parameters = {}) : data(start), dtype(type), quantization(parameters) {}

  explicit operator bool() const { return data != nullptr; }
  bool is_quantized() const { return is_8_bit(dtype); }
  bool is_bfloat16() const { return dtype == DType::bfloat16; }
  std::int64_t element_bytes() const { return is_quantized() ? 1 : is_bfloat16() ? 2 : 4; }
  Float* floats() const { return reinterpret_cast<Float*>(data); }
  Values<const Byte> readable() const { return {data, dtype, quantization}; }
  Values operator+(std::int64_t count) const {
    return {data != nullptr ? data + count * element_bytes() : nullptr, dtype, quantization};
  }

  Byte* data = nullptr;
  DType dtype = DType::float32;
  Quantization quantization;
};

using Source = Values<const std::byte>;
using Target = Values<std::byte>;

/// An 8-bit operand of a call with a scale of 1, and its zero point, which may be omitted.
Target integers_of(kit::Tensor operand, kit::Tensor zero_point);

/// A dense operand of a call: integers with these parameters, or floats that are to be rounded to them.
inline Target stored_values(kit::Tensor operand, Quantization quantization) {
  return {operand.data(), operand.dtype(), quantization};
}

/// A block of values on its way from one matrix to another. Strides count elements, and neither side is int32.
struct Transfer {
  Source source;
  std::int64_t source_stride;
  Target target;
  std::int64_t target_stride;
  std::int64_t rows;
  std::int64_t columns;
};

/// Gives what DequantizeLinear gives for a quantized source, and what QuantizeLinear gives for a quantized target.
/// A target of bfloat16 gets the nearest numbers.
void copy_values(const Transfer& transfer);
void copy_values(kit::Host host, Source source, Target target, std::int64_t count);

/// For a target of floats.
void add_values(const Transfer& transfer);

/// Quantizes and dequantizes a block of floats, then adds a number to each column unless `bias` is null.
void requantize(float* block, std::int64_t rows, std::int64_t columns, std::int64_t stride, Quantization quantization,
                const float* bias);

/// QuantizeLinear and then DequantizeLinear, which frameworks call fake quantization.
Activation fake_quantize(Quantization quantization);

/// A result for each uint8.
using LookupTable = std::array<float, 256>;

/// QuantizeLinear and then a lookup.
Activation quantize_and_look_up(Quantization quantization, const LookupTable& table);

}  // namespace tenon::cpu
