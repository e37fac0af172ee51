// A convolution as operations of cuDNN's graph API. It needs no device.
#pragma once

#include <cstddef>

#include "convolution/problem.hpp"
#include "cudnn/engines.hpp"

namespace tenon::cuda {

/// The numbers of the graph's operands.
struct ConvolutionOperand {
  enum : std::size_t { output = OperationGraph::result, input, weight, residual, bias, count };
};

/// The convolution, the residual, the bias and the Relu: the order of cuDNN's precompiled fused engines.
OperationGraph graph_of(const Convolution& convolution);

EngineRules rules_for(const Convolution& convolution, Precision precision);

}  // namespace tenon::cuda
