#include "core/execute/transfers.hpp"

#include <array>
#include <cstring>

#include "core/execute/kernel_call.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon {
namespace {

tenon_tensor dense_in(const Storage& storage, const tenon_tensor& like) {
  return {like.size, like.dtype, 0, like.rank, like.shape, storage.data, storage.buffer};
}

void advance(tenon_tensor& tensor, std::size_t bytes) {
  if (tensor.buffer != nullptr) {
    tensor.offset += bytes;
  } else {
    tensor.data = static_cast<std::byte*>(tensor.data) + bytes;
  }
}

}  // namespace

std::size_t dense_bytes(const tenon_tensor& tensor) {
  return byte_size(static_cast<DType>(tensor.dtype),
                   checked_count({tensor.shape, static_cast<std::size_t>(tensor.rank)}));
}

void copy_bytes(tenon_tensor source, std::size_t source_offset, tenon_tensor target, std::size_t target_offset,
                std::size_t bytes, Place device, Workspace& workspace) {
  advance(source, source_offset);
  advance(target, target_offset);
  if (device != nullptr) {
    workspace.stream(*device).copy(source, target, bytes);
  } else if (bytes > 0) {
    std::memcpy(target.data, source.data, bytes);
  }
}

void copy_elements(const tenon_tensor& source, Capacity capacity, const tenon_tensor& target, Place device,
                   Workspace& workspace) {
  const kit::Sizes shape = kit::Tensor(&source).shape();
  if (!capacity.leaves_gaps(shape)) {
    return copy_bytes(source, 0, target, 0, dense_bytes(source), device, workspace);
  }
  const auto rows = static_cast<std::size_t>(kit::product(shape.first(capacity.axis)));
  const std::size_t bytes = dense_bytes(source) / rows;
  const std::size_t pitch = bytes / shape[capacity.axis] * capacity.size;
  for (std::size_t row = 0; row < rows; ++row) {
    copy_bytes(source, row * pitch, target, row * bytes, bytes, device, workspace);
  }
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
  } else {
    copy_elements(source, storage.spare, dense_in(*copy, source), storage.place, workspace);
  }
  return TensorAccess::over(tensor.dtype(), tensor.shape(), std::move(copy));
}

Tensor dense_host_copy(tenon_tensor tensor, Place place, const Backend* layout_owner, Workspace& workspace,
                       Capacity capacity) {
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
      copy_elements(tensor, capacity, abi_view(copy), place, workspace);
    } catch (...) {
      stream.drain();  // The conversion may still be writing its buffer.
      throw;
    }
    stream.wait();
  } else if (tensor.layout != nullptr) {
    convert_layout(tensor, abi_view(copy), *layout_owner, workspace);
  } else {
    copy_elements(tensor, capacity, abi_view(copy), nullptr, workspace);
  }
  return copy.dtype() == DType::string ? copy.clone() : copy;
}

Value dense_host_copy(const Value& value, Workspace& workspace) {
  if (const std::vector<Tensor>* parts = TensorAccess::parts(value)) {
    std::vector<Tensor> elements;
    for (const Tensor& element : *parts) {
      elements.push_back(workspace.clone(element));
    }
    return TensorAccess::with_parts(value, std::move(elements));
  }
  if (value.is_nothing()) {
    return value;
  }
  const Storage& storage = *TensorAccess::storage(value.tensor());
  return workspace.can_reach(storage)
             ? dense_host_copy(abi_view(value.tensor()), storage.place, storage.layout_owner, workspace, storage.spare)
             : value.tensor().clone();
}

Value on_host(const Value& value, Workspace& workspace) {
  const bool must_move = value.is_tensor() && (!value.tensor().is_on_host() || is_leased(value));
  return must_move ? dense_host_copy(value, workspace) : value;
}

Tensor copy_beside(const Tensor& tensor, Workspace& workspace) {
  const Storage& storage = *TensorAccess::storage(tensor);
  if (tensor.dtype() == DType::string || !workspace.can_reach(storage)) {
    return workspace.clone(tensor);
  }
  Tensor copy = duplicated(tensor, workspace);
  if (storage.place != nullptr) {
    workspace.stream(*storage.place).wait();
  }
  return copy;
}

}  // namespace tenon
