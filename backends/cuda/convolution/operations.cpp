// Describes a convolution's tensors and operations to cuDNN.
#include "convolution/operations.hpp"

#include <optional>

#include "tenon/kit/strides.hpp"

namespace tenon::cuda {
namespace {

enum TensorId : std::int64_t { input_id = 1, weight_id, output_id, residual_id, bias_id, first_virtual_id };

cudnnDataType_t data_type(DType dtype) {
  const cudnnDataType_t half = dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == DType::float32 ? CUDNN_DATA_FLOAT : half;
}

/// Values between operations are virtual: they stay in float32, and never reach memory.
Descriptor tensor(const Convolution& convolution, std::int64_t id, const std::vector<std::int64_t>& shape) {
  const bool is_virtual = id >= first_virtual_id;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, is_virtual ? CUDNN_DATA_FLOAT : data_type(convolution.dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, kit::channels_last_strides(shape))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, convolution.alignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .finalize();
}

/// cuDNN works the number of groups out from the channels of the images and of the weight.
Descriptor convolve(const Convolution& convolution, const Descriptor& result) {
  const Descriptor window = Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                                .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                                .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::int64_t{std::ssize(convolution.strides)})
                                .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.pads_before)
                                .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.pads_after)
                                .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilations)
                                .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.strides)
                                .finalize();
  const Descriptor input = tensor(convolution, input_id, convolution.input);
  const Descriptor weight = tensor(convolution, weight_id, convolution.weight);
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

/// Adds the addend, or with none, applies Relu.
Descriptor pointwise(const Descriptor& value, const std::optional<Descriptor>& addend, const Descriptor& result) {
  const Descriptor function =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
          .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {value})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F);
  if (addend) {
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*addend});
  }
  return operation.finalize();
}

}  // namespace

std::vector<Descriptor> operations_of(const Convolution& convolution) {
  std::vector<std::optional<Descriptor>> addends;
  if (convolution.adds_residual) {
    addends.emplace_back(tensor(convolution, residual_id, convolution.output));
  }
  if (convolution.adds_bias) {
    std::vector<std::int64_t> shape(convolution.output.size(), 1);
    shape[1] = convolution.output[1];
    addends.emplace_back(tensor(convolution, bias_id, shape));
  }
  if (convolution.applies_relu) {
    addends.emplace_back();
  }
  const auto result_of = [&](std::int64_t step) {
    return tensor(convolution, step == std::ssize(addends) ? output_id : first_virtual_id + step, convolution.output);
  };
  Descriptor value = result_of(0);
  std::vector<Descriptor> operations{convolve(convolution, value)};
  for (const std::optional<Descriptor>& addend : addends) {
    const Descriptor result = result_of(std::ssize(operations));
    operations.push_back(pointwise(value, addend, result));
    value = result;
  }
  return operations;
}

Descriptor variant_pack_of(const Convolution& convolution, const ConvolutionOperands& operands) {
  std::vector<std::int64_t> ids{input_id, weight_id, output_id};
  std::vector<void*> addresses{operands.input, operands.weight, operands.output};
  if (convolution.adds_residual) {
    ids.push_back(residual_id);
    addresses.push_back(operands.residual);
  }
  if (convolution.adds_bias) {
    ids.push_back(bias_id);
    addresses.push_back(operands.bias);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, operands.workspace)
      .finalize();
}

}  // namespace tenon::cuda
