// The host's side of tenon_gradient.
#pragma once

#include <span>

#include "core/ops/definition.hpp"
#include "tenon/abi/gradients.h"

namespace tenon {

/// Gives the gradient to the one of a plugin's definitions that the table names. Throws if the table is unsound.
void attach_gradient(const tenon_gradient* table, std::span<Definition> definitions, const tenon_host& host);

}  // namespace tenon
