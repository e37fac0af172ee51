// Protobuf's wire format by hand, for the files that ONNX's text syntax cannot express.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/dtype.hpp"

namespace tenon::testing::wire {

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  return bytes + static_cast<char>(value);
}

inline std::string number(std::uint64_t field, std::int64_t value) {
  return varint(field << 3U) + varint(static_cast<std::uint64_t>(value));
}

inline std::string numbers(std::uint64_t field, const std::vector<std::int64_t>& values) {
  std::string bytes;
  for (const std::int64_t value : values) {
    bytes += number(field, value);
  }
  return bytes;
}

/// A string, packed numbers or a message.
inline std::string nested(std::uint64_t field, std::string_view bytes) {
  return varint((field << 3U) | 2U) + varint(bytes.size()) + std::string(bytes);
}

template <typename T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// The fields of TensorProto that hold elements.
inline constexpr std::uint64_t float_data = 4;
inline constexpr std::uint64_t int32_data = 5;
inline constexpr std::uint64_t string_data = 6;
inline constexpr std::uint64_t int64_data = 7;
inline constexpr std::uint64_t raw_data = 9;
inline constexpr std::uint64_t double_data = 10;
inline constexpr std::uint64_t uint64_data = 11;

/// A TensorProto named "w".
inline std::string tensor(DType dtype, const std::vector<std::int64_t>& shape, const std::string& elements) {
  return numbers(1, shape) + number(2, static_cast<std::int64_t>(dtype)) + nested(8, "w") + elements;
}

/// A ModelProto of opset 21 whose graph has these fields, and returns "w".
inline std::string model(const std::string& graph_fields) {
  return number(1, 10) + nested(7, graph_fields + nested(12, nested(1, "w"))) + nested(8, number(2, 21));
}

inline std::string model_of_initializer(const std::string& initializer) { return model(nested(5, initializer)); }

}  // namespace tenon::testing::wire
