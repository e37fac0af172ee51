// The rows of the test that inferring on symbols and then substituting equals inferring on real sizes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::testing {

/// Each named input dimension is drawn from 0 to `largest`. The two inferences must agree on the shape and the
/// contents of every value, on the facts of every node, and on whether the sizes are refused. Some must be accepted.
struct AgreementRow {
  std::string model;  ///< A whole model, or bare nodes.
  /// For bare nodes: a type in ONNX's syntax, as in "float[N, 3]", or a constant, as in "int64[1] {2}".
  std::vector<const char*> inputs;
  std::int64_t opset = 0;  ///< 0 for the newest.
  std::int64_t largest = 8;
  /// Whether symbolic inference may leave unknown a size that the real sizes settle.
  bool may_be_open = false;
};

/// Each is in agreement_rows.cpp, in its family's folder under tests/ops.
std::vector<AgreementRow> tensor_rows();
std::vector<AgreementRow> math_rows();
std::vector<AgreementRow> nn_rows();
std::vector<AgreementRow> flow_rows();
std::vector<AgreementRow> sparse_rows();

}  // namespace tenon::testing
