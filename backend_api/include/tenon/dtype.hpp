// Element types, their names and their widths.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tenon/abi/base.h"

namespace tenon {

enum class DType : std::int32_t {
  none = TENON_DTYPE_NONE,
  float32 = TENON_FLOAT32,
  uint8 = TENON_UINT8,
  int8 = TENON_INT8,
  uint16 = TENON_UINT16,
  int16 = TENON_INT16,
  int32 = TENON_INT32,
  int64 = TENON_INT64,
  string = TENON_STRING,
  boolean = TENON_BOOL,
  float16 = TENON_FLOAT16,
  float64 = TENON_FLOAT64,
  uint32 = TENON_UINT32,
  uint64 = TENON_UINT64,
  complex64 = TENON_COMPLEX64,
  complex128 = TENON_COMPLEX128,
  bfloat16 = TENON_BFLOAT16,
  float8_e4m3fn = TENON_FLOAT8_E4M3FN,
  float8_e4m3fnuz = TENON_FLOAT8_E4M3FNUZ,
  float8_e5m2 = TENON_FLOAT8_E5M2,
  float8_e5m2fnuz = TENON_FLOAT8_E5M2FNUZ,
  uint4 = TENON_UINT4,
  int4 = TENON_INT4,
  float4_e2m1 = TENON_FLOAT4_E2M1,
  float8_e8m0 = TENON_FLOAT8_E8M0,
  uint2 = TENON_UINT2,
  int2 = TENON_INT2,
  float6_e2m3 = TENON_FLOAT6_E2M3,
  float6_e3m2 = TENON_FLOAT6_E3M2,
};

namespace detail {

enum class DTypeClass : std::uint8_t { other, floating, signed_integer, unsigned_integer };

struct DTypeRow {
  std::string_view name;
  int bits;
  DTypeClass category;
};

inline constexpr std::array<DTypeRow, 29> dtype_rows{{
    {"none", 0, DTypeClass::other},
    {"float32", 32, DTypeClass::floating},
    {"uint8", 8, DTypeClass::unsigned_integer},
    {"int8", 8, DTypeClass::signed_integer},
    {"uint16", 16, DTypeClass::unsigned_integer},
    {"int16", 16, DTypeClass::signed_integer},
    {"int32", 32, DTypeClass::signed_integer},
    {"int64", 64, DTypeClass::signed_integer},
    {"string", 8 * sizeof(tenon_string), DTypeClass::other},
    {"bool", 8, DTypeClass::other},
    {"float16", 16, DTypeClass::floating},
    {"float64", 64, DTypeClass::floating},
    {"uint32", 32, DTypeClass::unsigned_integer},
    {"uint64", 64, DTypeClass::unsigned_integer},
    {"complex64", 64, DTypeClass::other},
    {"complex128", 128, DTypeClass::other},
    {"bfloat16", 16, DTypeClass::floating},
    {"float8_e4m3fn", 8, DTypeClass::floating},
    {"float8_e4m3fnuz", 8, DTypeClass::floating},
    {"float8_e5m2", 8, DTypeClass::floating},
    {"float8_e5m2fnuz", 8, DTypeClass::floating},
    {"uint4", 4, DTypeClass::unsigned_integer},
    {"int4", 4, DTypeClass::signed_integer},
    {"float4_e2m1", 4, DTypeClass::floating},
    {"float8_e8m0", 8, DTypeClass::floating},
    {"uint2", 2, DTypeClass::unsigned_integer},
    {"int2", 2, DTypeClass::signed_integer},
    {"float6_e2m3", 6, DTypeClass::floating},
    {"float6_e3m2", 6, DTypeClass::floating},
}};

constexpr const DTypeRow& row(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return dtype_rows[index < dtype_rows.size() ? index : 0];
}

}  // namespace detail

/// The element type with this ONNX number, if there is one.
constexpr std::optional<DType> dtype_from_number(std::int64_t number) {
  if (number <= 0 || number >= static_cast<std::int64_t>(detail::dtype_rows.size())) {
    return std::nullopt;
  }
  return static_cast<DType>(number);
}

constexpr std::optional<DType> dtype_from_name(std::string_view name) {
  for (std::size_t index = 1; index < detail::dtype_rows.size(); ++index) {
    if (detail::dtype_rows[index].name == name) {
      return static_cast<DType>(index);
    }
  }
  return std::nullopt;
}

/// NumPy's name for the type, where it has one.
constexpr std::string_view name_of(DType dtype) { return detail::row(dtype).name; }
constexpr int bits_of(DType dtype) { return detail::row(dtype).bits; }
constexpr bool is_float(DType dtype) { return detail::row(dtype).category == detail::DTypeClass::floating; }
constexpr bool is_signed(DType dtype) { return detail::row(dtype).category == detail::DTypeClass::signed_integer; }
constexpr bool is_unsigned(DType dtype) { return detail::row(dtype).category == detail::DTypeClass::unsigned_integer; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// The bytes that hold `count` densely packed elements. The caller knows that they fit in memory.
constexpr std::size_t byte_size(DType dtype, std::int64_t count) {
  return (static_cast<std::size_t>(count) * static_cast<std::size_t>(bits_of(dtype)) + 7) / 8;
}

/// The element type of a C++ type.
template <typename T>
inline constexpr DType dtype_of = T::dtype;
template <>
inline constexpr DType dtype_of<float> = DType::float32;
template <>
inline constexpr DType dtype_of<double> = DType::float64;
template <>
inline constexpr DType dtype_of<bool> = DType::boolean;
template <>
inline constexpr DType dtype_of<std::int8_t> = DType::int8;
template <>
inline constexpr DType dtype_of<std::int16_t> = DType::int16;
template <>
inline constexpr DType dtype_of<std::int32_t> = DType::int32;
template <>
inline constexpr DType dtype_of<std::int64_t> = DType::int64;
template <>
inline constexpr DType dtype_of<std::uint8_t> = DType::uint8;
template <>
inline constexpr DType dtype_of<std::uint16_t> = DType::uint16;
template <>
inline constexpr DType dtype_of<std::uint32_t> = DType::uint32;
template <>
inline constexpr DType dtype_of<std::uint64_t> = DType::uint64;
template <>
inline constexpr DType dtype_of<tenon_string> = DType::string;

}  // namespace tenon
