// The backend's private layout, in which cuDNN is fastest.
#pragma once

#include "tenon/abi/layouts.h"

namespace tenon::cuda {

/// NHWC: a tensor [N, C, spatial...] of rank 3 or more, stored densely as [N, spatial..., C].
extern const tenon_layout channels_last;

}  // namespace tenon::cuda
