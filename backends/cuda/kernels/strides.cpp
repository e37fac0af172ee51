// Views of tensors in the backend's layouts, and their indexers.
#include "kernels/strides.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::cuda {

Integers storage_order(std::size_t rank, const tenon_layout* layout) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout != nullptr && rank >= 3) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return order;
}

kit::StridedView view_of(kit::Sizes shape, const tenon_layout* layout) {
  return layout != nullptr ? kit::StridedView::channels_last(shape) : kit::StridedView::contiguous(shape);
}

Indexer indexer_of(const kit::StridedView& view) {
  std::vector<kit::StridedAxis<1>> axes(kit::product(view.shape) == 0 ? 0 : view.shape.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {view.shape[axis], {view.strides[axis]}};
  }
  Indexer indexer{.rank = static_cast<int>(kit::collapse_contiguous_dims<1>(axes))};
  if (indexer.rank > Indexer::most_axes) {
    kit::unsupported("an operand has more than ", Indexer::most_axes, " axes that cannot be merged");
  }
  for (int axis = 0; axis < indexer.rank; ++axis) {
    indexer.sizes[axis] = Divisor(axes[axis].size);
    indexer.strides[axis] = axes[axis].strides[0];
  }
  return indexer;
}

kit::StridedView take_as_it_arrives(const kit::Preparation& node, std::size_t input) {
  const tenon_layout* layout = node.arriving_layout(input);
  node.want_layout(input, layout);
  return view_of(node.input(input).shape(), layout);
}

}  // namespace tenon::cuda
