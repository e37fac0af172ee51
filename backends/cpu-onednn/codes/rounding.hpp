// QuantizeLinear and then DequantizeLinear, as an activation.
#pragma once

#include <array>

#include "codes/values.hpp"
#include "elementwise/activation.hpp"

namespace tenon::cpu {

/// Rounds each float to the nearest that has a code.
Activation rounding_to(Coding coding);

using CodeTable = std::array<float, 256>;

/// Gives the table's entry for that code instead.
Activation looking_up(Coding coding, const CodeTable& table);

}  // namespace tenon::cpu
