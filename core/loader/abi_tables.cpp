// Checks and copies the tables that plugins fill in.
#include "core/loader/abi_tables.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Far more than any version will need, so that a size that was never set is caught.
constexpr std::uint64_t largest_table = 4096;

bool holds_one_value(tenon_attribute_kind kind) {
  return (kind >= TENON_ATTRIBUTE_FLOAT && kind <= TENON_ATTRIBUTE_GRAPH) || kind == TENON_ATTRIBUTE_SPARSE_TENSOR ||
         kind == TENON_ATTRIBUTE_TYPE;
}

template <typename T>
std::vector<T> copy_of(std::span<const T> values) {
  return {values.begin(), values.end()};
}

std::vector<std::string> texts_of(std::string_view what, const tenon_attribute& table) {
  std::vector<std::string> texts;
  for (const tenon_string& text : array_from_abi(what, "strings", table.strings, table.count)) {
    const std::span<const char> letters = array_from_abi(what, "data", text.data, text.length);
    texts.emplace_back(letters.begin(), letters.end());
  }
  return texts;
}

std::vector<ConstantPtr> constants_of(std::string_view what, const tenon_attribute& table) {
  std::vector<ConstantPtr> constants;
  for (const tenon_tensor* entry : array_from_abi(what, "tensors", table.tensors, table.count)) {
    const tenon_tensor tensor = copy_table("tenon_tensor", entry, &tenon_tensor::data);
    constants.push_back(constant_from_abi(tensor.dtype, tensor.rank, tensor.shape, tensor.data));
  }
  return constants;
}

}  // namespace

void copy_table_bytes(std::string_view what, const void* table, std::size_t least, void* copy, std::size_t size) {
  if (table == nullptr) {
    invalid("the {} table is null", what);
  }
  std::uint64_t stated = 0;
  std::memcpy(&stated, table, sizeof stated);
  if (stated < least) {
    invalid("the {} table is too short: its size is {} bytes, and its required slots take {}", what, stated, least);
  }
  if (stated > largest_table || stated % sizeof(std::uint64_t) != 0) {
    invalid("the {} table gives its size as {} bytes, which no version of it has", what, stated);
  }
  std::memcpy(copy, table, std::min<std::uint64_t>(stated, size));
  stated = size;
  std::memcpy(copy, &stated, sizeof stated);
}

void require_slots(std::string_view what, std::initializer_list<RequiredSlot> slots) {
  for (const RequiredSlot& slot : slots) {
    if (!slot.is_set) {
      invalid("the required slot \"{}\" of {} is null", slot.name, what);
    }
  }
}

tenon_kernel copy_kernel_table(const tenon_kernel* table) {
  const tenon_kernel copy = copy_table("tenon_kernel", table, &tenon_kernel::run);
  require_slots(copy.op != nullptr ? fmt::format("the kernel for {}", copy.op) : "a kernel", {{"run", copy.run}});
  return copy;
}

std::string domain_from_abi(const char* domain) {
  std::string name = text_from_abi(domain);
  return name == "ai.onnx" ? "" : name;
}

ConstantPtr constant_from_abi(tenon_dtype dtype, std::int64_t rank, const std::int64_t* shape, const void* data) {
  const std::optional<DType> type = dtype_from_number(dtype);
  if (!type) {
    invalid("a constant has the unknown element type {}", dtype);
  }
  if (rank < 0) {
    invalid("a constant has the rank {}", rank);
  }
  std::vector<std::int64_t> sizes = copy_of(array_from_abi("a constant", "shape", shape, rank));
  if (checked_count(sizes) > 0) {
    require_slots("a constant", {{"data", data}});
  }
  return Constant::copy_of(*type, std::move(sizes), data);
}

tenon_attribute copy_attribute_table(const tenon_attribute* table) {
  const tenon_attribute copy = copy_table("tenon_attribute", table, &tenon_attribute::count);
  require_slots("an attribute", {{"name", copy.name}});
  if (copy.kind <= TENON_ATTRIBUTE_NONE || copy.kind > TENON_ATTRIBUTE_TYPES) {
    invalid("attribute \"{}\" has the unknown kind {}", copy.name, copy.kind);
  }
  return copy;
}

Attribute attribute_from_abi(const tenon_attribute& table) {
  const std::string what = fmt::format("attribute \"{}\"", table.name);
  if (holds_one_value(table.kind) && table.count != 1) {
    invalid("{} is {}, but has {} values", what, describe(table.kind), table.count);
  }
  switch (table.kind) {
    case TENON_ATTRIBUTE_INT:
    case TENON_ATTRIBUTE_INTS: return {copy_of(array_from_abi(what, "ints", table.ints, table.count)), table.kind};
    case TENON_ATTRIBUTE_FLOAT:
    case TENON_ATTRIBUTE_FLOATS:
      return {copy_of(array_from_abi(what, "floats", table.floats, table.count)), table.kind};
    case TENON_ATTRIBUTE_TENSOR:
    case TENON_ATTRIBUTE_TENSORS:
    case TENON_ATTRIBUTE_SPARSE_TENSOR:
    case TENON_ATTRIBUTE_SPARSE_TENSORS: return {constants_of(what, table), table.kind};
    default: return {texts_of(what, table), table.kind};
  }
}

}  // namespace tenon
