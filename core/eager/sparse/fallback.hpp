// Serves a call on sparse arrays with the dense kernel.
#pragma once

#include <string>

#include "core/eager/call.hpp"

namespace tenon {

/// Makes the inputs dense, and converts back the given outputs and the inputs that the operator writes to.
void call_through_dense(const Call& call);

/// What to tell the user about it. Calls that differ only in sizes and attributes get the same words.
std::string fallback_warning(const Call& call);

}  // namespace tenon
