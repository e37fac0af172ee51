// Reads and writes single elements, whose type is known only at run time, on the device and on the host alike.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include "tenon/dtype.hpp"
#include "tenon/kit/half.hpp"
#include "tenon/kit/host_device.hpp"

#ifdef __CUDA_ARCH__
#define TENON_DO_NOT_UNROLL _Pragma("unroll 1")
#else
#define TENON_DO_NOT_UNROLL
#endif

namespace tenon::cuda {

/// The types that are computed in float32.
TENON_HOST_DEVICE inline bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

/// The types that are computed in int64.
inline bool is_integral(DType dtype) {
  return dtype == DType::boolean || (is_integer(dtype) && bits_of(dtype) >= 8 && dtype != DType::uint64);
}

TENON_HOST_DEVICE inline float widened(float value) { return value; }

TENON_HOST_DEVICE inline float widened(kit::Float16 value) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  return value;
#endif
}

TENON_HOST_DEVICE inline float widened(kit::BFloat16 value) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(static_cast<unsigned>(value.bits) << 16);
#else
  return value;
#endif
}

TENON_HOST_DEVICE inline kit::Float16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  kit::Float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  return kit::Float16(value);
#endif
}

TENON_HOST_DEVICE inline kit::BFloat16 to_bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  kit::BFloat16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  return kit::BFloat16(value);
#endif
}

/// What a floating-point type would keep of the value.
TENON_HOST_DEVICE inline float rounded_float(DType dtype, float value) {
  if (dtype == DType::float32) {
    return value;
  }
  return dtype == DType::float16 ? widened(to_float16(value)) : widened(to_bfloat16(value));
}

/// Holds `floating` for a floating-point type, and `integer` for any other.
union Number {
  float floating;
  std::int64_t integer;
};

/// The elements of an input. Null data stands for an omitted one.
struct Source {
  const void* data;
  DType dtype;

  template <typename T>
  TENON_HOST_DEVICE T as(std::int64_t index) const {
    return static_cast<const T*>(data)[index];
  }

  TENON_HOST_DEVICE float as_float(std::int64_t index) const {
    if (dtype == DType::float32) {
      return as<float>(index);
    }
    return dtype == DType::float16 ? widened(as<kit::Float16>(index)) : widened(as<kit::BFloat16>(index));
  }

  TENON_HOST_DEVICE std::int64_t as_integer(std::int64_t index) const {
    switch (dtype) {
      case DType::int64: return as<std::int64_t>(index);
      case DType::int32: return as<std::int32_t>(index);
      case DType::uint32: return as<std::uint32_t>(index);
      case DType::int16: return as<std::int16_t>(index);
      case DType::uint16: return as<std::uint16_t>(index);
      case DType::int8: return as<std::int8_t>(index);
      case DType::boolean: return as<std::uint8_t>(index) != 0 ? 1 : 0;
      default: return as<std::uint8_t>(index);
    }
  }

  TENON_HOST_DEVICE Number number(std::int64_t index) const {
    return is_floating(dtype) ? Number{.floating = as_float(index)} : Number{.integer = as_integer(index)};
  }
};

/// The elements of an output. Null data stands for an omitted one.
struct Target {
  void* data;
  DType dtype;

  template <typename T>
  TENON_HOST_DEVICE void put(std::int64_t index, T value) const {
    static_cast<T*>(data)[index] = value;
  }

  TENON_HOST_DEVICE void set_float(std::int64_t index, float value) const {
    if (dtype == DType::float32) {
      put(index, value);
    } else if (dtype == DType::float16) {
      put(index, to_float16(value));
    } else {
      put(index, to_bfloat16(value));
    }
  }

  /// Keeps the lowest bits.
  TENON_HOST_DEVICE void set_integer(std::int64_t index, std::int64_t value) const {
    if (dtype == DType::int64) {
      put(index, value);
    } else if (dtype == DType::int32 || dtype == DType::uint32) {
      put(index, static_cast<std::uint32_t>(value));
    } else if (dtype == DType::int16 || dtype == DType::uint16) {
      put(index, static_cast<std::uint16_t>(value));
    } else {
      put(index, static_cast<std::uint8_t>(value));
    }
  }

  TENON_HOST_DEVICE void set(std::int64_t index, Number value) const {
    if (is_floating(dtype)) {
      set_float(index, value.floating);
    } else {
      set_integer(index, value.integer);
    }
  }
};

/// Integers wrap, and never overflow.
TENON_HOST_DEVICE inline std::int64_t plus(std::int64_t x, std::int64_t y) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(x) + static_cast<std::uint64_t>(y));
}
TENON_HOST_DEVICE inline std::int64_t times(std::int64_t x, std::int64_t y) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(x) * static_cast<std::uint64_t>(y));
}
TENON_HOST_DEVICE inline float plus(float x, float y) { return x + y; }
TENON_HOST_DEVICE inline float times(float x, float y) { return x * y; }

TENON_HOST_DEVICE inline bool is_nan(float x) { return std::isnan(x); }
template <std::integral Integer>
TENON_HOST_DEVICE bool is_nan(Integer /*x*/) {
  return false;
}

/// A NaN on either side is the result.
template <typename T>
TENON_HOST_DEVICE T larger(T x, T y) {
  return x >= y || is_nan(x) ? x : y;
}
template <typename T>
TENON_HOST_DEVICE T smaller(T x, T y) {
  return x <= y || is_nan(x) ? x : y;
}

}  // namespace tenon::cuda
