// Computing the contents of small integer tensors from those of a rule's inputs.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// An output's element from one element of each input that is not omitted; nothing if no Dim says it.
using ElementFormula = std::function<std::optional<Dim>(std::span<const Dim>)>;

// Both give the first output contents only if the inputs have them and no step overflows or divides by zero.
// The kernel then wraps or reports the fault.

/// For inputs that broadcast to `shape`.
void carry_elementwise(Rule& rule, const Shape& shape, const ElementFormula& formula);

/// For the first input, folded over the axes that have size 1 in `kept`. An empty fold gives no contents.
void carry_reduced(Rule& rule, const Shape& kept, Dim (*fold)(const Dim&, const Dim&));

/// Rounds toward zero, as integer Div does.
std::optional<Dim> truncated_quotient(Rule& rule, const Dim& dividend, const Dim& divisor);

}  // namespace tenon::rules
