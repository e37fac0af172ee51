// Which elements of an image a sliding window covers.
#include "nn/window.hpp"

#include <algorithm>

namespace tenon::reference::nn {

Index index_of(std::int64_t position, kit::Sizes shape) {
  Index index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

Window::Window(kit::Node node, kit::Sizes image, kit::Sizes places)
    : image_(image),
      places_(places),
      kernel_(node.integers("kernel_shape")),
      strides_(node.integers("strides")),
      dilations_(node.integers("dilations")),
      pads_(node.integers("pads")) {}

void Window::locate_taps(std::int64_t place, std::span<std::int64_t> offsets) const {
  const Index corner = index_of(place, places_);
  std::size_t position = 0;
  for (const Index& tap : Indices(kernel_)) {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < tap.size(); ++axis) {
      const std::int64_t along = coordinate(axis, corner[axis], tap[axis]);
      if (along >= image_[axis] + pads_[tap.size() + axis]) {
        offset = past_padding;
      } else if (along < 0 || along >= image_[axis]) {
        offset = std::min(offset, in_padding);
      } else if (offset >= 0) {
        offset = (offset * image_[axis]) + along;
      }
    }
    offsets[position++] = offset;
  }
}

}  // namespace tenon::reference::nn
