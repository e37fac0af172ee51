// Strides of dense and channels-last tensors, and the merging of axes.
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

View View::of(kit::Sizes shape, const tenon_layout* layout) {
  View view{{shape.begin(), shape.end()}, Integers(shape.size())};
  const Integers order = storage_order(shape.size(), layout);
  // The other sizes of an empty tensor may be too large to multiply.
  std::int64_t stride = kit::product(shape) == 0 ? 0 : 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return view;
}

View View::permuted(kit::Sizes order) const {
  View view{.offset = offset};
  for (const std::int64_t axis : order) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

View View::broadcast(kit::Sizes wider) const {
  View view{{wider.begin(), wider.end()}, Integers(wider.size()), offset};
  for (std::size_t back = 1; back <= std::min(shape.size(), wider.size()); ++back) {
    view.strides[wider.size() - back] = shape[shape.size() - back] == 1 ? 0 : strides[shape.size() - back];
  }
  return view;
}

View View::axes(std::size_t begin, std::size_t end) const {
  return {{shape.data() + begin, shape.data() + end}, {strides.data() + begin, strides.data() + end}, offset};
}

Indexer View::indexer() const {
  Indexer merged{};
  if (kit::product(shape) == 0) {
    return merged;
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    if (merged.rank == 0 || merged.strides[merged.rank - 1] != strides[axis] * shape[axis]) {
      if (merged.rank == Indexer::most_axes) {
        kit::unsupported("an operand has more than ", Indexer::most_axes, " axes that cannot be merged");
      }
      merged.sizes[merged.rank] = 1;
      ++merged.rank;
    }
    merged.sizes[merged.rank - 1] *= shape[axis];
    merged.strides[merged.rank - 1] = strides[axis];
  }
  return merged;
}

View take_as_it_arrives(const kit::Preparation& node, std::size_t input) {
  const tenon_layout* layout = node.arriving_layout(input);
  node.want_layout(input, layout);
  return View::of(node.input(input).shape(), layout);
}

}  // namespace tenon::cuda
