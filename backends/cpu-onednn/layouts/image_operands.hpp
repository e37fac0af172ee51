// How the image kernels take their operands: as float32 and NHWC, unless they say otherwise.
#pragma once

#include <cstddef>

#include "layouts/channels_last.hpp"
#include "layouts/narrowed.hpp"
#include "layouts/widened.hpp"

namespace tenon::cpu {

/// A `supports` step: the first input must be a batch of images with one to three spatial axes.
inline kit::Refusal refuse_unless_spatial(kit::Node node) {
  return node.input(0).rank() < 3 || node.input(0).rank() > 5 ? "takes one to three spatial axes" : "";
}

/// The same for floating-point images.
inline kit::Refusal refuse_unless_images(kit::Node node) {
  const kit::Refusal refusal = refuse_unless_spatial(node);
  return refusal.empty() ? refuse_unless_float(node) : refusal;
}

inline bool is_inference_batch_norm(kit::Node node) {
  return node.is("BatchNormalization") && !node.flag("training_mode") && !node.output(1) && !node.output(2);
}

inline bool image_arrives_channels_last(const kit::Preparation& preparation, std::size_t input) {
  const tenon_layout* layout = preparation.arriving_layout(input);
  return layout == &channels_last || layout == &widened_channels_last || layout == &narrowed_channels_last;
}

inline const tenon_layout* image_layout(kit::Tensor image, bool with_channels_last) {
  const bool widens = is_half(image.dtype());
  if (with_channels_last && layouts_differ(image.shape())) {
    return widens ? &widened_channels_last : &channels_last;
  }
  return widens ? &widened : nullptr;
}

inline void want_image(const kit::Preparation& preparation, std::size_t input, bool with_channels_last = true) {
  preparation.want_layout(input, image_layout(preparation.input(input), with_channels_last));
}

inline void make_image(const kit::Preparation& preparation, bool with_channels_last = true) {
  preparation.make_layout(0, image_layout(preparation.output(), with_channels_last));
  round_float16_outputs(preparation);
}

/// Asks for an image as it arrives if that is as NHWC bfloat16, and gives whether it did.
inline bool want_bfloat16(const kit::Preparation& preparation, std::size_t input) {
  const tenon_layout* const layout = bfloat16_layout(preparation.input(input), true);
  const bool arrives_so = preparation.arriving_layout(input) == layout;
  if (arrives_so) {
    preparation.want_layout(input, layout);
  }
  return arrives_so;
}

inline void make_bfloat16(const kit::Preparation& preparation) {
  preparation.make_layout(0, bfloat16_layout(preparation.output(), true));
}

}  // namespace tenon::cpu
