// What is known about a value before it is computed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shape_inference/constant.hpp"
#include "shape_inference/dim.hpp"
#include "tenon/dtype.hpp"

namespace tenon {

/// Integer and bool tensors of up to this many elements carry their values through inference.
inline constexpr std::int64_t most_carried_elements = 64;

constexpr bool can_carry_contents(DType dtype) {
  return dtype == DType::boolean || (is_integer(dtype) && bits_of(dtype) >= 8);
}
/// Whether its type can carry contents, and each of its elements is an int64.
bool has_integer_elements(const Constant& constant);

/// Throws unless maps can have keys and values of these types, which are those that ai.onnx.ml takes.
void require_map_types(DType key_dtype, DType dtype);

/// A tensor, a map, or a sequence of either, any of which may be optional.
struct ValueType {
  DType dtype = DType::none;
  /// Empty for an unknown rank. An unknown size is a symbol. A sequence has the shape that all its
  /// tensors share, where a negative constant marks a size in which they may differ.
  std::optional<Shape> shape;
  bool is_sequence = false;
  bool is_optional = false;
  /// Set for maps, whose values are of `dtype` and have no shape.
  DType key_dtype = DType::none;
  /// The elements, row-major, of a small integer or bool tensor whose values follow from sizes.
  std::optional<std::vector<Dim>> contents;
  /// Set if the tensor is the same on every call.
  ConstantPtr constant;
  /// How many members a sequence holds, where that follows from sizes.
  std::optional<Dim> length;

  bool has_maps() const { return key_dtype != DType::none; }
  bool is_tensor() const { return !is_sequence && !is_optional && !has_maps(); }

  static ValueType tensor(DType dtype, std::optional<Shape> shape);
  /// With `contents` too, where the constant is small enough to carry them.
  static ValueType of(ConstantPtr constant);

  /// As in "float32[batch, 512]", "int64[...]" for an unknown rank, "sequence<float32[?, 3]>" or "map<string, int64>".
  std::string to_string() const;
};

}  // namespace tenon
