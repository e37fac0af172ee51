// Tests of static inference, one to a row. They load no backend.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "tests/support/onnx_text.hpp"

namespace tenon::testing {

/// The type of a value of a whole model, as in "float32[N, 2*M, ?]". A size that no named input dimension
/// gives is "?", and a type that carries its contents ends with them, as in "int64[2] {N, 3}".
std::string inferred_type(const std::string& model, const std::string& value, std::int64_t opset = newest_opset);

struct TypeCase {
  std::string model;  ///< A whole model, or bare nodes.
  /// For bare nodes: a type in ONNX's syntax, as in "float[N, 3]", or a constant, as in "int64[1] {2}".
  std::vector<const char*> inputs;
  /// As `inferred_type` gives them. Contents are compared only where they are written.
  std::vector<const char*> outputs;
  std::int64_t opset = newest_opset;
};

/// A model that inference must refuse.
struct FaultCase {
  std::string model;
  std::vector<const char*> inputs;
  std::string message;  ///< A part of it.
  std::int64_t opset = newest_opset;
};

void check_types(std::initializer_list<TypeCase> cases);
void check_faults(std::initializer_list<FaultCase> cases);

}  // namespace tenon::testing
