// What can be said of an operator that a runtime does not define.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/ops/registry.hpp"

namespace tenon::onnx {

/// If ONNX or ONNX Runtime has the operator, so that its name is no typo: whose it is and what to do, as the end of a
/// sentence. With no domain, the name is looked for in all.
std::optional<std::string> explain_missing(std::optional<std::string_view> domain, std::string_view op,
                                           const OpRegistry& registry);

}  // namespace tenon::onnx
