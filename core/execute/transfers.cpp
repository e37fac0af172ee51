#include "core/execute/transfers.hpp"

#include <array>
#include <cstring>

#include "core/execute/kernel_call.hpp"

namespace tenon {
namespace {

tenon_tensor dense_in(const Storage& storage, const tenon_tensor& like) {
  return {like.size, like.dtype, 0, like.rank, like.shape, storage.data, storage.buffer};
}

}  // namespace

std::size_t dense_bytes(const tenon_tensor& tensor) {
  return byte_size(static_cast<DType>(tensor.dtype),
                   checked_count({tensor.shape, static_cast<std::size_t>(tensor.rank)}));
}

tenon_tensor abi_view(const Tensor& tensor) {
  const Storage& storage = *TensorAccess::storage(tensor);
  return {.size = sizeof(tenon_tensor),
          .dtype = static_cast<tenon_dtype>(tensor.dtype()),
          .rank = static_cast<std::int64_t>(tensor.shape().size()),
          .shape = tensor.shape().data(),
          .data = storage.data,
          .buffer = storage.buffer,
          .layout = storage.layout};
}

void convert_layout(const tenon_tensor& source, const tenon_tensor& target, const Backend& backend,
                    Workspace& workspace) {
  if (dense_bytes(source) == 0) {
    return;
  }
  const std::array<const tenon_tensor*, 2> operands{&source, &target};
  const tenon_node node{.size = sizeof(tenon_node),
                        .host = &workspace.platform().host,
                        .name = "",
                        .domain = "",
                        .op = "Convert",
                        .input_count = 1,
                        .inputs = operands.data(),
                        .output_count = 1,
                        .outputs = &operands[1]};
  BareCall call;
  call.node = &node;
  call.inputs = node.inputs;
  call.outputs = node.outputs;
  call.backend = backend.instance;
  call.stream = backend.is_on_host() ? nullptr : workspace.stream(backend).native();
  call.device = backend.device;
  const tenon_layout* layout = source.layout != nullptr ? source.layout : target.layout;
  ErrorSink error;
  if (layout->convert(layout, &call, &error) != TENON_OK) {
    failed("{} failed to convert the layout of a tensor: {}", backend.name, error.text());
  }
}

Tensor densified(const Tensor& tensor, Workspace& workspace) {
  return TensorAccess::storage(tensor)->layout != nullptr ? duplicated(tensor, workspace) : tensor;
}

Tensor duplicated(const Tensor& tensor, Workspace& workspace) {
  if (tensor.dtype() == DType::string) {
    return tensor.clone();
  }
  const Storage& storage = *TensorAccess::storage(tensor);
  const tenon_tensor source = abi_view(tensor);
  const std::size_t bytes = tensor.byte_size();
  std::shared_ptr<Storage> copy = workspace.allocate(storage.place, bytes);
  if (storage.layout != nullptr) {
    convert_layout(source, dense_in(*copy, source), *storage.layout_owner, workspace);
  } else if (storage.place != nullptr) {
    workspace.stream(*storage.place).copy(source, dense_in(*copy, source), bytes);
  } else {
    std::memcpy(copy->data, storage.data, bytes);
  }
  return TensorAccess::over(tensor.dtype(), tensor.shape(), std::move(copy));
}

Tensor dense_host_copy(tenon_tensor tensor, Place place, const Backend* layout_owner, Workspace& workspace) {
  const std::size_t bytes = dense_bytes(tensor);
  const Tensor copy = TensorAccess::over(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank},
                                         workspace.allocate(nullptr, bytes));
  if (place != nullptr) {
    std::shared_ptr<Storage> converted;
    if (tensor.layout != nullptr) {
      converted = workspace.allocate(place, bytes);
      convert_layout(tensor, dense_in(*converted, tensor), *layout_owner, workspace);
      tensor = dense_in(*converted, tensor);
    }
    Stream& stream = workspace.stream(*place);
    try {
      stream.copy(tensor, abi_view(copy), bytes);
    } catch (...) {
      stream.drain();  // The conversion may still be writing its buffer.
      throw;
    }
    stream.wait();
  } else if (tensor.layout != nullptr) {
    convert_layout(tensor, abi_view(copy), *layout_owner, workspace);
  } else if (bytes > 0) {
    std::memcpy(copy.data(), tensor.data, bytes);
  }
  return copy.dtype() == DType::string ? copy.clone() : copy;
}

Value dense_host_copy(const Value& value, Workspace& workspace) {
  if (value.is_sequence()) {
    std::vector<Tensor> elements;
    for (const Tensor& element : value.sequence()) {
      elements.push_back(workspace.clone(element));
    }
    return elements;
  }
  if (value.is_nothing()) {
    return value;
  }
  const Storage& storage = *TensorAccess::storage(value.tensor());
  return workspace.can_reach(storage)
             ? dense_host_copy(abi_view(value.tensor()), storage.place, storage.layout_owner, workspace)
             : value.tensor().clone();
}

}  // namespace tenon
