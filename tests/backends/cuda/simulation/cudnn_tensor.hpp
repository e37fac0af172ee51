// The tensors of a simulated graph of cuDNN's, and their values while it runs.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "cudnn_descriptor.hpp"
#include "kernels/elements.hpp"

namespace tenon::simulation {

using Integers = std::vector<std::int64_t>;
using Floats = std::vector<float>;

inline std::int64_t count_of(const Integers& shape, std::size_t first_axis = 0) {
  return std::reduce(shape.begin() + first_axis, shape.end(), std::int64_t{1}, std::multiplies<>());
}

/// Whatever its strides, the elements of an image are held here in the order [N, spatial..., C], and those of any other
/// tensor in row-major order.
struct Operand {
  Operand(const CudnnDescriptor& tensor, const CudnnDescriptor& pack, bool is_image = true)
      : shape(tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
        id(tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        is_virtual(tensor.values.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        order(shape.size()) {
    std::iota(order.begin(), order.end(), 0);
    if (is_image) {
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    }
    const auto type = tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const DType half = type == CUDNN_DATA_HALF ? DType::float16 : DType::bfloat16;
    memory.dtype = type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 ? half : DType::float32;
    const Integers ids = pack.list<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    if (const auto found = std::ranges::find(ids, id); found != ids.end()) {
      memory.data = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found - ids.begin());
    }
    const std::size_t bytes = byte_size(memory.dtype, offset(count_of(shape) - 1) + 1);
    const auto alignment = tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    const bool is_placed = is_on_device(current_device(), memory.data, bytes, alignment);
    if (tensor.values.contains(CUDNN_ATTR_TENSOR_IS_BY_VALUE) && memory.data != nullptr && !is_placed) {
      by_value = *static_cast<const float*>(memory.data);
    }
    fits = is_virtual ? memory.data == nullptr : is_placed || by_value;
  }

  std::int64_t offset(std::int64_t position) const {
    std::int64_t total = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[order[axis]]) {
      total += position % shape[order[axis]] * strides[order[axis]];
    }
    return total;
  }

  Integers shape;
  Integers strides;
  std::int64_t id;
  bool is_virtual;
  Integers order;
  cuda::Target memory{};
  std::optional<float> by_value;
  bool fits;
};

class Evaluation {
 public:
  Floats read(const Operand& tensor, bool as_tf32 = false) const {
    if (tensor.is_virtual) {
      return virtuals_.at(tensor.id);
    }
    if (tensor.by_value) {
      return {*tensor.by_value};
    }
    Floats elements(count_of(tensor.shape));
    for (std::int64_t position = 0; position < std::ssize(elements); ++position) {
      const float value = cuda::Source{tensor.memory.data, tensor.memory.dtype}.as_float(tensor.offset(position));
      elements[position] = as_tf32 ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1FFFU) : value;
    }
    return elements;
  }

  void write(const Operand& tensor, const Floats& elements) {
    if (tensor.is_virtual) {
      for (float& element : virtuals_[tensor.id] = elements) {
        element = cuda::rounded_float(tensor.memory.dtype, element);
      }
      return;
    }
    for (std::int64_t position = 0; position < std::ssize(elements); ++position) {
      tensor.memory.set_float(tensor.offset(position), elements[position]);
    }
  }

 private:
  std::map<std::int64_t, Floats> virtuals_;
};

/// It is empty if a tensor is misplaced.
using Step = std::function<void(Evaluation&)>;

/// For an operation in a graph of attention.
Step attention_step(const CudnnDescriptor& operation, const CudnnDescriptor& pack);

}  // namespace tenon::simulation
