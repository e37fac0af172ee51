// Asks for NHWC images, but never for a conversion that would move nothing.
#pragma once

#include "channels_last.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cuda {

inline bool is_alike_in_both_layouts(kit::Tensor image) {
  return image.size(1) == 1 || kit::product(image.shape().subspan(2)) == 1;
}

inline void read_channels_last(const kit::Preparation& preparation, std::size_t input) {
  const bool takes_any = is_alike_in_both_layouts(preparation.input(input));
  preparation.want_layout(input, takes_any ? preparation.arriving_layout(input) : &channels_last);
}

inline void write_channels_last(const kit::Preparation& preparation) {
  preparation.make_layout(0, is_alike_in_both_layouts(preparation.output()) ? nullptr : &channels_last);
}

}  // namespace tenon::cuda
