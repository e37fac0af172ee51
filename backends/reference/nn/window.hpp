// Which elements of an image a sliding window covers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "indices.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::reference::nn {

/// The sizes after the batch and the channels.
inline kit::Sizes spatial_sizes(kit::Tensor image) { return image.shape().subspan(2); }

/// The coordinates of a row-major position.
Index index_of(std::int64_t position, kit::Sizes shape);

/// A tap is one element of the kernel, and a place is one position of the window. Both are numbered row-major.
class Window {
 public:
  /// Stand for the offset of a tap in the declared padding, and of one that ceil_mode lets reach past it.
  static constexpr std::int64_t in_padding = -1;
  static constexpr std::int64_t past_padding = -2;

  /// `places` says how many places there are along each axis of `image`.
  Window(kit::Node node, kit::Sizes image, kit::Sizes places);

  kit::Sizes image() const { return image_; }
  kit::Sizes kernel() const { return kernel_; }
  kit::Sizes places() const { return places_; }
  std::int64_t image_size() const { return kit::product(image_); }
  std::int64_t tap_count() const { return kit::product(kernel_); }
  std::int64_t place_count() const { return kit::product(places_); }

  /// Where a tap falls along one axis, which may be outside the image.
  std::int64_t coordinate(std::size_t axis, std::int64_t place, std::int64_t tap) const {
    return (place * strides_[axis]) + (tap * dilations_[axis]) - pads_[axis];
  }
  /// Gives each tap's offset in the image.
  void locate_taps(std::int64_t place, std::span<std::int64_t> offsets) const;

 private:
  kit::Sizes image_;
  kit::Sizes places_;
  kit::Sizes kernel_;
  kit::Sizes strides_;
  kit::Sizes dilations_;
  kit::Sizes pads_;
};

}  // namespace tenon::reference::nn
