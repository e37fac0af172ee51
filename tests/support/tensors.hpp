// Writing, drawing and comparing tensors in tests.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/tensor.hpp"

namespace tenon::testing {

/// From text such as `float[2, 2] {1, 2.5, nan, -inf}`, `int64 {7}` for rank 0, or `string[1] {"a b"}`. A type
/// has its name here or in ONNX. Elements are numbers, never bit patterns, and a single one fills the tensor.
Tensor tensor(std::string_view text);
/// The same, or `seq(float[1] {1}, float[2] {2, 3})`, `map(KEYS, VALUES)`, `maps(KEYS, ROWS)` or `nothing`.
Value value(std::string_view text);
/// Text that `value` reads, with the elements past the first 64 left out.
std::string to_text(const Value& value);

/// Uniform between the bounds, which integers and bools include. The same on every machine.
Tensor random_tensor(DType dtype, std::vector<std::int64_t> shape, std::uint64_t seed, double low = -1,
                     double high = 1);

/// An element may be off by `absolute + relative * |expected|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;

  /// 1e-5 for float32, a few roundings for the 16-bit floats, and none for integers or narrower floats.
  static Tolerance of(DType dtype);
};

/// Empty if the types, shapes and elements agree; else says how they differ. NaN agrees with NaN.
std::string difference(const Value& actual, const Value& expected, std::optional<Tolerance> tolerance = std::nullopt);

}  // namespace tenon::testing
