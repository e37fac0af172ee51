// A simulated descriptor of cuDNN's graph API, and the running of a graph of them.
#pragma once

#include <cudnn.h>

#include <cstring>
#include <map>
#include <memory>

#include "machine.hpp"

namespace tenon::simulation {

struct CudnnDescriptor {
  using Name = cudnnBackendAttributeName_t;

  template <typename T>
  std::vector<T> list(Name name) const {
    const std::vector<char>& bytes = values.at(name);
    std::vector<T> items(bytes.size() / sizeof(T));
    std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }
  template <typename T>
  T one(Name name) const {
    return list<T>(name).at(0);
  }
  template <typename T>
  void put(Name name, const std::vector<T>& items) {
    const auto* bytes = reinterpret_cast<const char*>(items.data());
    values[name].assign(bytes, bytes + items.size() * sizeof(T));
  }
  const CudnnDescriptor& part(Name name) const { return parts.at(name).at(0); }

  cudnnBackendDescriptorType_t type{};
  bool is_final = false;
  std::map<Name, std::vector<char>> values;
  std::map<Name, std::vector<CudnnDescriptor>> parts;
};

inline bool is_attention(const CudnnDescriptor& graph) {
  return graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS).type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
}

/// The work of an operation graph on the tensors of a variant pack. Empty if one of them is misplaced.
/// With `uses_tf32`, the convolution's operands lose all but ten bits of their fractions. With `drops_nan`, a Relu
/// turns NaN into 0.
Work work_of(const CudnnDescriptor& graph, const CudnnDescriptor& pack, bool uses_tf32, bool drops_nan);

}  // namespace tenon::simulation
