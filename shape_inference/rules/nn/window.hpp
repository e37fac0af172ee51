// The geometry of a window that slides over spatial axes, which convolutions and pools share.
#pragma once

#include <cstddef>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

struct Window {
  /// Reads and checks the node's strides, dilations and pads.
  Window(Rule& rule, Shape kernel_shape);

  /// The span of input that the dilated kernel covers.
  Dim extent(std::size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  Dim& pad_before(std::size_t axis) { return pads[axis]; }
  Dim& pad_after(std::size_t axis) { return pads[kernel.size() + axis]; }
  /// Pads an axis by `total` in all. An odd element goes at the end if `upper`, else at the beginning.
  void share_padding(std::size_t axis, const Dim& total, bool upper);
  /// Hands kernel_shape, strides, dilations and pads to kernels.
  void resolve(Rule& rule) const;

  Shape kernel;
  Integers strides;
  Integers dilations;
  Shape pads;
};

/// The node's kernel_shape attribute, for this many spatial axes.
Shape declared_kernel(const Rule& rule, std::size_t spatial_rank);

/// How many windows fit along each spatial axis, under the node's auto_pad. Resolves the window. Only in a node with
/// ceil_mode, which is a pool, may one reach past the padding.
Shape slide_window(Rule& rule, const Shape& sizes, Shape kernel);

/// The spatial sizes of a transposed convolution's output. Resolves the window and output_padding.
Shape spread_window(Rule& rule, const Shape& sizes, Shape kernel);

}  // namespace tenon::rules
