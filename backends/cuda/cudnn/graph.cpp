// Describes tensors and operations to cuDNN.
#include "cudnn/graph.hpp"

#include <array>

namespace tenon::cuda {
namespace {

std::int64_t id_of_operand(std::size_t number) { return static_cast<std::int64_t>(number) + 1; }

/// Not yet final.
Descriptor describe_tensor(std::int64_t id, cudnnDataType_t type, const kit::StridedView& view,
                           std::int64_t alignment = 16) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, view.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, view.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment);
}

}  // namespace

cudnnDataType_t cudnn_type(DType dtype) {
  const cudnnDataType_t half = dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == DType::float32 ? CUDNN_DATA_FLOAT : half;
}

Descriptor OperationGraph::operand(std::size_t number, DType dtype, const kit::StridedView& view,
                                   std::int64_t alignment) {
  std::int64_t extent = 1;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    extent += (view.shape[axis] - 1) * view.strides[axis];
  }
  operand_bytes_[number] = byte_size(dtype, extent);
  return describe_tensor(id_of_operand(number), cudnn_type(dtype), view, alignment).finalize();
}

Descriptor OperationGraph::intermediate(const kit::StridedView& view, cudnnDataType_t type) {
  return describe_tensor(next_id_++, type, view).set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true).finalize();
}

Descriptor OperationGraph::scalar(float value, std::size_t rank) {
  scalars_[next_id_] = value;
  const std::vector<std::int64_t> ones(rank, 1);
  return describe_tensor(next_id_++, CUDNN_DATA_FLOAT, {ones, ones})
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true)
      .finalize();
}

Descriptor OperationGraph::pointwise(Function function, const std::vector<Descriptor>& inputs,
                                     const Descriptor& output) {
  Descriptor described(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  described.set(CUDNN_ATTR_POINTWISE_MODE, function.mode).set(CUDNN_ATTR_POINTWISE_MATH_PREC, function.precision);
  if (function.axis >= 0) {
    described.set(CUDNN_ATTR_POINTWISE_AXIS, function.axis);
  }
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {described.finalize()})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {output})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F);
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    operation.link(names.at(input), {inputs[input]});
  }
  add(operation.finalize());
  return output;
}

Descriptor OperationGraph::reduction(cudnnReduceTensorOp_t kind, const Descriptor& input, const Descriptor& output) {
  const Descriptor described = Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                   .set(CUDNN_ATTR_REDUCTION_OPERATOR, kind)
                                   .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                   .finalize();
  add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, {described})
          .link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, {input})
          .link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, {output})
          .finalize());
  return output;
}

Descriptor OperationGraph::matmul(const Descriptor& left, const Descriptor& right, const Descriptor& output) {
  const Descriptor described =
      Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR).set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize();
  add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_MATMUL_DESC, {described})
          .link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, {left})
          .link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, {right})
          .link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, {output})
          .finalize());
  return output;
}

Descriptor OperationGraph::variant_pack(std::span<void* const> addresses, void* workspace) const {
  std::vector<std::int64_t> ids;
  std::vector<void*> bound;
  for (const auto& [number, bytes] : operand_bytes_) {
    ids.push_back(id_of_operand(number));
    bound.push_back(addresses[number]);
  }
  for (const auto& [id, value] : scalars_) {
    ids.push_back(id);
    bound.push_back(const_cast<float*>(&value));
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, bound)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
}

}  // namespace tenon::cuda
