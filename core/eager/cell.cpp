#include "core/eager/cell.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

std::optional<std::int64_t> number_of(const Dim& size, Bindings bindings) {
  bool is_bound = true;
  size.for_each_symbol(
      [&](const Symbol& symbol) { is_bound = is_bound && symbol.id < bindings.size() && bindings[symbol.id] >= 0; });
  const std::int64_t number = is_bound ? size.evaluate(bindings) : -1;
  return number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

void refuse_maps(const ValueType& type) {
  if (type.has_maps()) {
    unsupported("an eager call cannot give {}; a Program's `run` can", type.to_string());
  }
}

ArrayTypePtr ArrayType::of(const ValueType& inferred, Bindings bindings) {
  refuse_maps(inferred);
  Integers numbers;
  std::vector<std::string> sizes;
  for (const Dim& size : inferred.shape ? std::span(*inferred.shape) : std::span<const Dim>()) {
    const std::optional<std::int64_t> number = number_of(size, bindings);
    sizes.push_back(number ? std::to_string(numbers.emplace_back(*number)) : "?");
  }
  if (inferred.is_tensor() && inferred.shape && numbers.size() == sizes.size()) {
    return of(inferred.dtype, std::move(numbers));
  }
  std::string name = inferred.shape ? fmt::format("{}[{}]", inferred.dtype, fmt::join(sizes, ", "))
                                    : fmt::format("{}[...]", inferred.dtype);
  name = inferred.is_sequence ? fmt::format("sequence<{}>", name) : name;
  name = inferred.is_optional ? fmt::format("optional<{}>", name) : name;
  return std::make_shared<ArrayType>(inferred.dtype, std::nullopt, inferred.is_sequence, inferred.is_optional, name);
}

ArrayTypePtr ArrayType::of(DType dtype, Integers shape) {
  checked_count(shape);
  return std::make_shared<ArrayType>(dtype, std::move(shape));
}

std::string tensor_type_name(DType dtype, const Integers& shape) {
  return fmt::format("{}[{}]", dtype, fmt::join(shape, ", "));
}

Value Cell::value() const {
  if (!type->is_tensor()) {
    return whole;
  }
  const Tensor tensor = TensorAccess::over(type->dtype, shape(), storage);
  // Between calls, the user may write any byte to a bool in shared memory.
  return is_shared ? canonical_bools(tensor) : tensor;
}

bool Cell::is_confirmed() const {
  return std::ranges::all_of(epochs, [](const auto& epoch) { return epoch->is_over && !epoch->failure; });
}

void Cell::own(Workspace& workspace) {
  if (!is_shared && (storage->layout != nullptr || !is_writable())) {
    storage = TensorAccess::storage(duplicated(value().tensor(), workspace));
  }
}

void Cell::store(const Value& result, Workspace& workspace) {
  if (!type->is_tensor()) {
    whole = result.is_tensor() ? densified(result.tensor(), workspace) : result;
    return;
  }
  const Tensor& tensor = result.tensor();
  if (is_shared && place != nullptr) {
    if (TensorAccess::storage(tensor) != storage) {
      const Tensor source = densified(tensor, workspace);
      workspace.stream(*place).copy(abi_view(source), {.buffer = storage->buffer}, tensor.byte_size());
    }
    return;
  }
  if (is_shared) {
    std::memmove(storage->data, densified(tensor, workspace).data(), tensor.byte_size());
    return;
  }
  if (!is_sized) {
    found_shape = tensor.shape();
    is_sized = true;
  }
  storage = TensorAccess::storage(tensor);
}

}  // namespace tenon
