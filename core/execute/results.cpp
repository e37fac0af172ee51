#include "core/execute/results.hpp"

#include <algorithm>
#include <cstring>

#include "core/execute/bound_plan.hpp"

namespace tenon {
namespace {

bool share_memory(const Tensor& left, const Tensor& right) {
  const Storage& first = *TensorAccess::storage(left);
  const Storage& second = *TensorAccess::storage(right);
  if (first.place != nullptr || second.place != nullptr) {
    return &first == &second;
  }
  const auto first_start = reinterpret_cast<std::uintptr_t>(first.data);
  const auto second_start = reinterpret_cast<std::uintptr_t>(second.data);
  return first_start < second_start + second.capacity && second_start < first_start + first.capacity;
}

void copy_into(const Tensor& destination, const Tensor& result) {
  const Tensor downloaded = TensorAccess::storage(result)->place != nullptr ? result.to_host() : Tensor();
  const Tensor& source = downloaded.dtype() != DType::none ? downloaded : result;
  const Storage& target = *TensorAccess::storage(destination);
  if (target.place == nullptr) {
    std::memcpy(target.data, source.data(), source.byte_size());
    return;
  }
  Stream stream(*target.place);
  stream.copy({.data = source.data()}, {.buffer = target.buffer}, source.byte_size());
  stream.wait();
}

}  // namespace

bool overlaps(const Tensor& tensor, std::span<const Value> values) {
  const auto shares = [&](const Tensor& other) { return share_memory(tensor, other); };
  return std::ranges::any_of(values, [&](const Value& value) {
    return value.is_tensor() ? shares(value.tensor())
                             : value.is_sequence() && std::ranges::any_of(value.sequence(), shares);
  });
}

void deliver(const Value& result, std::string_view name, std::span<const Value> inputs, std::span<Value> outputs,
             std::size_t position, bool may_stay_on_device) {
  Value& output = outputs[position];
  if (output.is_tensor() && !result.is_tensor()) {
    invalid("output \"{}\" is no tensor, but a tensor was given for it", name);
  }
  if (!result.is_tensor()) {
    std::vector<Tensor> copies;
    for (const Tensor& element : result.is_sequence() ? std::span(result.sequence()) : std::span<const Tensor>()) {
      copies.push_back(element.clone());
    }
    output = result.is_sequence() ? Value(std::move(copies)) : Value();
    return;
  }
  const Tensor& tensor = result.tensor();
  const Storage& storage = *TensorAccess::storage(tensor);
  if (output.is_tensor()) {
    require_fit(output.tensor(), name, tensor.dtype(), tensor.shape());
  }
  // The text of a string tensor belongs to the Context or to an input.
  if (tensor.dtype() == DType::string) {
    output = tensor.clone();
  } else if (!output.is_tensor()) {
    const bool is_shared = storage.is_constant || overlaps(tensor, inputs) || overlaps(tensor, outputs);
    output = is_shared || (storage.place != nullptr && !may_stay_on_device) ? tensor.clone() : tensor;
  } else if (TensorAccess::storage(output.tensor()).get() != &storage) {
    copy_into(output.tensor(), tensor);
  }
}

}  // namespace tenon
