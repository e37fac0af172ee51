#include "core/infer/annotations.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace tenon {
namespace {

bool contradicts(const DeclaredType& declared, const ValueType& type, const SymbolTable& symbols) {
  if (declared.dtype != DType::none && declared.dtype != type.dtype) {
    return true;
  }
  if (!declared.shape || !type.shape || !type.is_tensor()) {
    return false;
  }
  // A number is stale if the size is another number, or follows a named input dimension.
  const auto agrees = [&](const DeclaredSize& stated, const Dim& size) {
    return !stated.number || size == Dim(*stated.number) || !symbols.is_expressible(size);
  };
  return !std::ranges::equal(*declared.shape, *type.shape, agrees);
}

std::string to_string(const DeclaredType& declared) {
  std::vector<std::string> sizes;
  for (const DeclaredSize& size : declared.shape.value_or(std::vector<DeclaredSize>{{std::nullopt, "..."}})) {
    sizes.push_back(size.number ? std::to_string(*size.number) : (size.label.empty() ? "?" : size.label));
  }
  return fmt::format("{}[{}]", declared.dtype, fmt::join(sizes, ", "));
}

}  // namespace

std::optional<std::string> stale_annotations(const TypedGraph& typed) {
  const GraphValue* first = nullptr;
  std::size_t count = 0;
  for (const Node& node : typed.graph.nodes) {
    for (const ValueId output : node.outputs) {
      const GraphValue* value = output != no_value ? &typed.graph.values[output] : nullptr;
      if (value != nullptr && value->declared && contradicts(*value->declared, value->type, typed.symbols)) {
        first = first != nullptr ? first : value;
        ++count;
      }
    }
  }
  if (first == nullptr) {
    return std::nullopt;
  }
  return fmt::format("ignoring {} stale type annotation{}: \"{}\" is declared as {}, but is {}", count,
                     count == 1 ? "" : "s", first->name, to_string(*first->declared), first->type.to_string());
}

}  // namespace tenon
