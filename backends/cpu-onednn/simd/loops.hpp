// Loops that apply one operation to arrays of equal length.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tenon/dtype.hpp"

namespace tenon::cpu {

/// The result may be one of the operands. `alpha` and `beta` are the operation's numbers, such as Clip's bounds.
struct Arrays {
  std::array<const void*, 3> operands;
  void* result;
  std::int64_t count;
  float alpha = 0;
  float beta = 0;
};

using Loop = void (*)(const Arrays&);

// Each lookup gives null if there is no such loop.

/// Operations from float32 to float32, for this processor. They have the names of ONNX's operators, with these added:
/// GeluTanh, Square, Cube, MulByAlpha and DivByAlpha.
Loop float_loop(std::string_view name);

/// Comparisons, logic, Where, and arithmetic on integers and float64, by the type of the last operand.
Loop typed_loop(std::string_view name, DType dtype);

Loop cast_loop(DType from, DType to);

/// To and from int8 or uint8, with `alpha` as the scale and `beta` as the zero point.
Loop quantize_loop(DType to);
Loop dequantize_loop(DType from);

}  // namespace tenon::cpu
