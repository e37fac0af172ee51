// Models written in ONNX's text syntax: https://onnx.ai/onnx/repo-docs/Syntax.html
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tenon/tensor.hpp"

namespace tenon::testing {

/// Stands for the newest opset that is defined.
inline constexpr std::int64_t newest_opset = 0;

/// The file for a model such as "g (float[N] x) => (float[N] y) { y = Relu(x) }". Without a head of its own,
/// it imports `opset` and version 1 of each other domain that its nodes name.
std::string model_bytes(const std::string& text, std::int64_t opset = newest_opset);

/// Whether the text is nodes alone, as in "y = Relu(x)", with no graph around them.
bool is_bare(const std::string& text);

/// A value that bare nodes read and do not make: a constant if that is set, else a graph input.
struct FreeValue {
  std::string type;  ///< In ONNX's syntax, as in "float[N, 3]" or "seq(int64[])".
  Tensor constant;
};

/// The file for bare nodes. `values` are in the order in which the nodes first read them. The outputs are
/// the values that no node reads, in the order in which they are made.
std::string model_around(const std::string& nodes, const std::vector<FreeValue>& values,
                         std::int64_t opset = newest_opset);

/// As in "float" and "double".
std::string onnx_name(DType dtype);

}  // namespace tenon::testing
