// Plans the repacking of a library's operands.
#pragma once

#include "kernels/repack_job.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {

/// Fills all of `to`. The views have the same rank, from 2 to 5. `from` starts at the places `margins`, or with none
/// at the first corner; the last margin is 0.
Repack plan_repack(const kit::StridedView& from, const kit::StridedView& to, kit::Sizes margins = {});

}  // namespace tenon::cuda
