// Runs a kernel again, alone, on memory that shows what it touches.
#pragma once

#include "core/observe/observer.hpp"

namespace tenon::cli {

/// Whether a kernel's step ran in place, so that it cannot be audited.
bool has_overwritten_input(const StepEvent& event);

/// For a kernel's step whose inputs are still intact, shown with its outputs. Throws if the kernel writes outside its
/// outputs, scratch and state, changes an input that it does not declare as mutated, leaves part of an output
/// unwritten, depends on memory that is not its own, or gives another result in place. Unless it is brief, it also
/// gives spare capacity to the inputs that accept it. The step must be its node's first in the Context.
void audit(const StepEvent& event, bool is_brief);

}  // namespace tenon::cli
