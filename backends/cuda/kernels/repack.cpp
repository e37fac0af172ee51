// Lines two views up with the axes of the repacking job.
#include "kernels/repack.hpp"

#include <algorithm>

namespace tenon::cuda {

Repack plan_repack(const kit::StridedView& from, const kit::StridedView& to, kit::Sizes margins) {
  Repack repack{.count = 1, .columns = to.shape.back(), .source_offset = from.offset, .target_offset = to.offset};
  std::ranges::fill(repack.axes, Repack::Axis{.end = 1});
  const std::size_t rank = to.shape.size();
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t size = axis + 1 == rank ? packets_in(to.shape[axis]) : to.shape[axis];
    const std::int64_t begin = margins.empty() ? 0 : margins[axis];
    // The samples stay first, and the axes that a view lacks follow them.
    repack.axes[axis == 0 ? 0 : axis + Repack::axis_count - rank] = {Divisor(size), begin, begin + from.shape[axis],
                                                                     from.strides[axis], to.strides[axis]};
    repack.count *= size;
  }
  return repack;
}

}  // namespace tenon::cuda
