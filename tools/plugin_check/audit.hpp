// Runs a kernel again, alone, on memory that shows what it touches.
#pragma once

#include "core/execute/bound_plan.hpp"

namespace tenon::tools {

/// For a kernel's step whose inputs are still intact. Throws if the kernel writes outside its outputs, scratch and
/// state, changes an input that it does not declare as mutated, leaves part of an output unwritten, depends on memory
/// that is not its own, or gives another result in place. The step must be its node's first in the Context.
void audit(const FinishedStep& finished);

}  // namespace tenon::tools
