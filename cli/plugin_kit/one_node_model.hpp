// The model with which a new plugin project can be tried.
#pragma once

#include <string>

namespace tenon::cli {

/// The ONNX file for `y = OP(x)`, where x is float32[batch, 8]. An empty domain is the standard one.
std::string one_node_model(const std::string& domain, const std::string& op);

}  // namespace tenon::cli
