// Values in ONNX's .pb files, as its test data holds them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "tenon/tensor.hpp"

namespace tenon {

/// Which message a file holds. Its bytes do not say, so the value's type in the model decides.
enum class ValueMessage : std::uint8_t { tensor, sequence, map, optional };

struct NamedValue {
  std::string name;
  Value value;
};

/// Reads a TensorProto, a SequenceProto, a MapProto or an OptionalProto. Errors name the file.
/// `map_dtype` is the type of the values where maps are expected, since an empty map or sequence does not say.
NamedValue read_pb(const std::filesystem::path& file, ValueMessage message, DType map_dtype = DType::none);

/// The bytes of such a file.
std::string encode_pb(std::string_view name, const Value& value, ValueMessage message);

}  // namespace tenon
