// A convolution as operations of cuDNN's graph API. It needs no device.
#pragma once

#include <vector>

#include "convolution/problem.hpp"
#include "cudnn/descriptor.hpp"

namespace tenon::cuda {

/// Where a convolution's tensors lie. Those that it does not use are ignored.
struct ConvolutionOperands {
  void* input;
  void* weight;
  void* output;
  void* residual;
  void* bias;
  void* workspace;
};

/// The convolution, the residual, the bias and the Relu: the order of cuDNN's precompiled fused engines.
std::vector<Descriptor> operations_of(const Convolution& convolution);

/// Binds addresses to the tensors of `operations_of`.
Descriptor variant_pack_of(const Convolution& convolution, const ConvolutionOperands& operands);

}  // namespace tenon::cuda
