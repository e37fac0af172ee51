// A convolution through cuDNN, with the passes that pad, narrow, crop and finish around it.
#pragma once

#include <cstddef>
#include <memory>

#include "epilogue/epilogue.hpp"

namespace tenon::cuda {

/// A layer's weight, as NHWC.
struct ConvolutionWeight {
  /// The type in which the layer multiplies.
  DType dtype;
  /// Null for a weight that comes with each call, and in the layer's own type.
  std::byte* packed = nullptr;
};

/// Declines if cuDNN has no algorithm.
std::unique_ptr<kit::Prepared> prepare_library_call(const kit::Preparation& layer, ConvolutionWeight weight,
                                                    const EpilogueJob& epilogue);

}  // namespace tenon::cuda
