#include "core/execute/results.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <tuple>

#include "core/execute/carried_state.hpp"
#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

void copy_into(const Tensor& destination, const Tensor& result, Workspace& workspace) {
  const Storage& target = *TensorAccess::storage(destination);
  const Place origin = TensorAccess::storage(result)->place;
  const Tensor downloaded = origin != nullptr && origin != target.place ? result.to_host() : Tensor();
  const Tensor& source = downloaded.dtype() != DType::none ? downloaded : result;
  if (target.place == nullptr) {
    std::memcpy(target.data, source.data(), source.byte_size());
    return;
  }
  std::optional<Stream> foreign;
  Stream& stream = workspace.can_reach(target) ? workspace.stream(*target.place) : foreign.emplace(*target.place);
  if (foreign && target.is_borrowed()) {
    stream.follow_app();
  }
  stream.copy(abi_view(source), abi_view(destination), source.byte_size());
  stream.wait();
}

}  // namespace

void require_fit(const Tensor& destination, std::string_view name, DType dtype, const Integers& shape) {
  if (destination.dtype() != dtype || destination.shape() != shape) {
    invalid("output \"{}\" is {}[{}], but the tensor given for it is {}", name, dtype, fmt::join(shape, ", "),
            destination.type_name());
  }
}

void ResultWriter::start_with(std::span<const Value> inputs) {
  extents_.clear();
  for (const Value& input : inputs) {
    add(input);
  }
}

void ResultWriter::add(const Value& value) {
  for (const Tensor& tensor : tensors_in(value)) {
    const Storage& storage = *TensorAccess::storage(tensor);
    // A device's buffer need have no address. Unless an app has a part in it, its Storage can stand for it.
    const bool has_address = storage.place == nullptr || storage.is_borrowed();
    const void* address = storage.is_borrowed() ? storage.device_address() : has_address ? storage.data : &storage;
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    const std::uintptr_t space = storage.is_borrowed() ? reinterpret_cast<std::uintptr_t>(storage.place) : 0;
    extents_.push_back({space, begin, begin + (has_address ? storage.capacity : 1), extents_.size()});
  }
}

void ResultWriter::find_aliases() {
  is_alias_.assign(extents_.size(), false);
  std::ranges::sort(extents_, {},
                    [](const Extent& extent) { return std::tuple(extent.space, extent.begin, extent.index); });
  Extent farthest{};
  for (const Extent& extent : extents_) {
    farthest = extent.space == farthest.space ? farthest : Extent{};
    if (extent.begin < std::min(extent.end, farthest.end)) {
      is_alias_[std::max(extent.index, farthest.index)] = true;
    }
    farthest = extent.end > farthest.end ? extent : farthest;
  }
}

void ResultWriter::check_destinations(const Graph& graph, std::span<const Value> inputs,
                                      std::span<const Value> outputs) {
  if (std::ranges::none_of(outputs, &Value::is_tensor)) {
    return;
  }
  start_with(inputs);
  std::size_t index = extents_.size();
  for (const Value& output : outputs) {
    if (output.is_tensor()) {
      add(output);
    }
  }
  find_aliases();
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (outputs[position].is_tensor() && is_alias_[index++]) {
      invalid("the tensor given for output \"{}\" shares memory with an input or another output",
              graph.values[graph.outputs[position]].name);
    }
  }
}

void ResultWriter::deliver(const Graph& graph, std::span<const Value> slots, std::span<const Value> inputs,
                           std::span<Value> outputs, const std::vector<bool>& stays_on_device,
                           const CarriedState* carried, Workspace& workspace) {
  start_with(inputs);
  for (const Value& output : outputs) {
    add(output);
  }
  std::size_t index = extents_.size();
  for (const ValueId output : graph.outputs) {
    add(slots[output]);
  }
  find_aliases();
  const auto owned = [&](const Tensor& tensor, bool may_stay_on_device) {
    const Storage& storage = *TensorAccess::storage(tensor);
    // The text of a string tensor belongs to the Context or to an input.
    const bool is_shared = is_alias_[index++] || storage.is_constant || tensor.dtype() == DType::string;
    const bool must_move = storage.place != nullptr && !may_stay_on_device;
    return is_shared || must_move ? workspace.clone(tensor) : tensor;
  };

  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Value& made = slots[graph.outputs[position]];
    if (carried != nullptr && carried->takes(position)) {
      index += tensors_in(made).size();
      continue;
    }
    const Value compacted = is_leased(made) ? dense_host_copy(made, workspace) : Value();
    const Value& result = is_leased(made) ? compacted : made;
    Value& output = outputs[position];
    if (output.is_tensor()) {
      const std::string& name = graph.values[graph.outputs[position]].name;
      if (!result.is_tensor()) {
        invalid("output \"{}\" is no tensor, but a tensor was given for it", name);
      }
      require_fit(output.tensor(), name, result.tensor().dtype(), result.tensor().shape());
    }
    if (output.is_tensor() && output.tensor().dtype() != DType::string) {
      if (TensorAccess::storage(output.tensor()) != TensorAccess::storage(result.tensor())) {
        copy_into(output.tensor(), result.tensor(), workspace);
      }
      ++index;
    } else if (const std::vector<Tensor>* parts = TensorAccess::parts(result)) {
      std::vector<Tensor> elements;
      for (const Tensor& element : *parts) {
        elements.push_back(owned(element, false));
      }
      output = TensorAccess::with_parts(result, std::move(elements));
    } else {
      output = result.is_tensor() ? Value(owned(result.tensor(), stays_on_device[position])) : Value();
    }
  }
}

}  // namespace tenon
