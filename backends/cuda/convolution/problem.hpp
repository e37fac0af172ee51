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

  auto operator<=>(const Convolution&) const = default;
};

/// Restates a node's convolution as one that cuDNN takes: with two or three spatial axes, with equal pads where that
/// changes nothing, and for as many images at a time as stay under 2^31 elements. Declines if there is none.
Convolution fit_to_cudnn(Convolution convolution);

/// The elements of a dense weight [K, C, spatial...] in the order [K, spatial..., C].
std::vector<std::byte> pack_channels_last(const std::byte* weight, kit::Sizes shape, DType dtype);

}  // namespace tenon::cuda
