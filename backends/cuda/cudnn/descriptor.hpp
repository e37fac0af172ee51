// A descriptor of cuDNN's graph API, whose attributes are typed by the C++ values that they are given.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "status.hpp"

namespace tenon::cuda {

template <typename T>
constexpr cudnnBackendAttributeType_t attribute_type() {
  using std::is_same_v;
  if constexpr (is_same_v<T, std::int64_t>) {
    return CUDNN_TYPE_INT64;
  } else if constexpr (is_same_v<T, float>) {
    return CUDNN_TYPE_FLOAT;
  } else if constexpr (is_same_v<T, char>) {
    return CUDNN_TYPE_CHAR;
  } else if constexpr (is_same_v<T, bool>) {
    return CUDNN_TYPE_BOOLEAN;
  } else if constexpr (is_same_v<T, void*>) {
    return CUDNN_TYPE_VOID_PTR;
  } else if constexpr (is_same_v<T, cudnnHandle_t>) {
    return CUDNN_TYPE_HANDLE;
  } else if constexpr (is_same_v<T, cudnnDataType_t>) {
    return CUDNN_TYPE_DATA_TYPE;
  } else if constexpr (is_same_v<T, cudnnConvolutionMode_t>) {
    return CUDNN_TYPE_CONVOLUTION_MODE;
  } else if constexpr (is_same_v<T, cudnnPointwiseMode_t>) {
    return CUDNN_TYPE_POINTWISE_MODE;
  } else if constexpr (is_same_v<T, cudnnReduceTensorOp_t>) {
    return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  } else if constexpr (is_same_v<T, cudnnBackendHeurMode_t>) {
    return CUDNN_TYPE_HEUR_MODE;
  } else if constexpr (is_same_v<T, cudnnBackendNumericalNote_t>) {
    return CUDNN_TYPE_NUMERICAL_NOTE;
  } else {
    static_assert(is_same_v<T, cudnnBackendBehaviorNote_t>);
    return CUDNN_TYPE_BEHAVIOR_NOTE;
  }
}

/// Copies share the descriptor. Each keeps alive those that it was made from.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <typename T>
  Descriptor& set(Name name, T value) {
    return write(name, attribute_type<T>(), 1, &value);
  }
  template <typename T>
  Descriptor& set(Name name, const std::vector<T>& values) {
    return write(name, attribute_type<T>(), values.size(), values.data());
  }
  Descriptor& link(Name name, const std::vector<Descriptor>& parts);
  Descriptor& finalize();

  template <typename T>
  std::vector<T> get(Name name, std::size_t most) const {
    std::vector<T> values(most);
    values.resize(read(name, attribute_type<T>(), most, values.data()));
    return values;
  }
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type, std::size_t most) const;
  std::size_t part_count(Name name) const { return read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr); }

  cudnnBackendDescriptor_t raw() const { return handle_.get(); }

 private:
  Descriptor& write(Name name, cudnnBackendAttributeType_t type, std::size_t count, const void* values);
  std::size_t read(Name name, cudnnBackendAttributeType_t type, std::size_t most, void* values) const;

  std::vector<Descriptor> sources_;
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> handle_;
};

}  // namespace tenon::cuda
