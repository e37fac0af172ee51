// The kit's stride arithmetic, for the kernels that do not include it directly.
#pragma once

#include "channels_last.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::cpu {

using kit::broadcast_strides;
using kit::permuted;
using kit::Strides;

inline Strides dense_strides(kit::Sizes shape) { return kit::contiguous_strides(shape); }

}  // namespace tenon::cpu
