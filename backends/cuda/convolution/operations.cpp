// Describes a convolution's tensors and operations to cuDNN.
#include "convolution/operations.hpp"

namespace tenon::cuda {
namespace {

Descriptor channels_last_operand(OperationGraph& graph, const Convolution& convolution, std::size_t number,
                                 kit::Sizes shape) {
  return graph.operand(number, convolution.dtype, kit::StridedView::channels_last(shape), convolution.alignment);
}

/// cuDNN works the number of groups out from the channels of the images and of the weight.
Descriptor convolve(OperationGraph& graph, const Convolution& convolution, const Descriptor& result) {
  const Descriptor window = Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                                .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                                .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::int64_t{std::ssize(convolution.strides)})
                                .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.pads_before)
                                .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.pads_after)
                                .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilations)
                                .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.strides)
                                .finalize();
  const Descriptor input = channels_last_operand(graph, convolution, ConvolutionOperand::input, convolution.input);
  const Descriptor weight = channels_last_operand(graph, convolution, ConvolutionOperand::weight, convolution.weight);
  if (convolution.is_transposed) {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, {input})
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, {weight})
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, {result})
        .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, {window})
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 0.0F)
        .finalize();
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {input})
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {weight})
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
      .finalize();
}

}  // namespace

OperationGraph graph_of(const Convolution& convolution) {
  OperationGraph graph;
  int steps_left = convolution.fused_steps();
  const auto next_result = [&] {
    return steps_left-- > 0 ? graph.intermediate(kit::StridedView::channels_last(convolution.output))
                            : channels_last_operand(graph, convolution, ConvolutionOperand::output, convolution.output);
  };
  Descriptor value = next_result();
  graph.add(convolve(graph, convolution, value));
  const auto add = [&](std::size_t number, kit::Sizes shape) {
    const Descriptor addend = channels_last_operand(graph, convolution, number, shape);
    value = graph.pointwise({CUDNN_POINTWISE_ADD}, {value, addend}, next_result());
  };
  if (convolution.adds_residual) {
    add(ConvolutionOperand::residual, convolution.output);
  }
  if (convolution.adds_bias) {
    Convolution::Integers shape(convolution.output.size(), 1);
    shape[1] = convolution.output[1];
    add(ConvolutionOperand::bias, shape);
  }
  if (convolution.applies_relu) {
    graph.pointwise({CUDNN_POINTWISE_RELU_FWD}, {value}, next_result());
  }
  return graph;
}

EngineRules rules_for(const Convolution& convolution, Precision precision) {
  return {convolution.dtype, precision, false, convolution.fused_steps() == 0};
}

}  // namespace tenon::cuda
