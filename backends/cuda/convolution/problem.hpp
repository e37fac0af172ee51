// A convolution in cuDNN's terms. It needs no device.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenon/kit/tensor.hpp"

namespace tenon::cuda {

/// All that decides an algorithm. Shapes are in ONNX's order, though the tensors are stored as NHWC.
struct Convolution {
  using Integers = std::vector<std::int64_t>;

  DType dtype = DType::float32;
  /// cuDNN knows ConvTranspose as the gradient of a convolution from `output` to `input`.
  bool is_transposed = false;
  Integers input;
  Integers weight;
  Integers output;
  Integers strides;
  Integers dilations;
  Integers pads_before;
  Integers pads_after;
  /// Of the addresses of the images, in bytes.
  std::int64_t alignment = 16;
  /// What cuDNN applies to the result.
  bool adds_residual = false;
  bool adds_bias = false;
  bool applies_relu = false;

  int fused_steps() const { return (adds_residual ? 1 : 0) + (adds_bias ? 1 : 0) + (applies_relu ? 1 : 0); }
  /// The side to which the pads belong.
  Integers& image() { return is_transposed ? output : input; }
  const Integers& image() const { return is_transposed ? output : input; }

  auto operator<=>(const Convolution&) const = default;
};

/// Restates a node's convolution as one that cuDNN has good engines for: with two or three spatial axes, with equal
/// pads, and for as many images at a time as stay under 2^31 elements. Declines if there is none.
///
/// What one pad has more than the other becomes a margin of the image. So the caller pads the input with zeros, or
/// crops the output of a transposed convolution.
Convolution fit_to_cudnn(Convolution convolution);

/// The elements of a dense weight [K, C, spatial...] in the order [K, spatial..., C], and in the type `packed_type`.
/// Only float32 changes its type.
std::vector<std::byte> pack_channels_last(const std::byte* weight, kit::Sizes shape, DType dtype, DType packed_type);

}  // namespace tenon::cuda
