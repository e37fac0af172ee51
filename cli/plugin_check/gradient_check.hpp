// Holds the gradient that a plugin gives its operator against central differences of that operator.
#pragma once

#include "cli/plugin_check/isolation.hpp"
#include "core/ops/definition.hpp"
#include "tenon/program.hpp"

namespace tenon::cli {

/// The check's name is this, and then the operator's.
inline constexpr const char* gradient_check_prefix = "gradient of ";

Finding check_gradient(const Runtime& runtime, const Definition& definition, const Announce& announce);

}  // namespace tenon::cli
