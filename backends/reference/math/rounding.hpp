// Writing numbers to the 8-bit floats, as a node's `saturate` and `round_mode` ask.
#pragma once

#include <cstdint>
#include <span>

#include "tenon/kit/call.hpp"

namespace tenon::reference::math {

/// Stores values in the first output, from position `first` on. For any other element type it is `write`.
void write_rounded(const kit::Call& call, std::int64_t first, std::span<const double> values);

}  // namespace tenon::reference::math
