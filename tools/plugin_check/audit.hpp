// Runs a kernel again, alone, on memory that shows what it touches.
#pragma once

#include "core/execute/bound_plan.hpp"

namespace tenon::tools {

/// For a kernel's step whose inputs are still intact. Throws if the kernel writes outside its outputs and scratch,
/// changes an input, leaves part of an output unwritten, depends on memory that is not its own, or gives another
/// result in place. It does nothing for a node that is random, has effects or sizes its outputs.
void audit(const FinishedStep& finished);

}  // namespace tenon::tools
