// Reads and writes the elements of float32, float16 and bfloat16 operands as floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenon/kit/half.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::ort_contrib {

/// The tensor may lie at any address, as a constant in a mapped file does.
template <typename T>
T unaligned_element(kit::Tensor tensor, std::int64_t position) {
  T element{};
  std::memcpy(&element, tensor.data() + (position * sizeof(T)), sizeof(T));
  return element;
}

inline float float_element(kit::Tensor tensor, std::int64_t position) {
  switch (tensor.dtype()) {
    case DType::float16: return unaligned_element<kit::Float16>(tensor, position);
    case DType::bfloat16: return unaligned_element<kit::BFloat16>(tensor, position);
    default: return unaligned_element<float>(tensor, position);
  }
}

inline void set_float_element(kit::Tensor tensor, std::int64_t position, float value) {
  switch (tensor.dtype()) {
    case DType::float16: tensor.data<kit::Float16>()[position] = kit::Float16(value); break;
    case DType::bfloat16: tensor.data<kit::BFloat16>()[position] = kit::BFloat16(value); break;
    default: tensor.data<float>()[position] = value;
  }
}

}  // namespace tenon::ort_contrib
