// Making values and reading them.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>

#include "core/api/c/handles.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

DType type_of_numbers(std::int32_t number) {
  const std::optional<DType> dtype = dtype_from_number(number);
  if (!dtype) {
    refuse("there is no element type of number " + std::to_string(number));
  }
  if (dtype == DType::string) {
    refuse("a tensor of strings is made by tenon_app_strings_new");
  }
  return *dtype;
}

std::vector<std::int64_t> shape_at(const std::int64_t* shape, std::size_t rank) {
  const std::span<const std::int64_t> sizes = array_of(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

void require_bytes(const Tensor& tensor, std::size_t bytes) {
  if (tensor.byte_size() != bytes) {
    refuse(tensor.type_name() + " takes " + std::to_string(tensor.byte_size()) + " bytes, got " +
           std::to_string(bytes));
  }
}

/// Null for any other value.
const Tensor* tensor_in(const tenon_app_value* value) {
  return value != nullptr && value->value.is_tensor() ? &value->value.tensor() : nullptr;
}

/// Null unless it is a tensor of numbers or bools in host memory.
const Tensor* readable_tensor_in(const tenon_app_value* value) {
  const Tensor* tensor = tensor_in(value);
  return tensor != nullptr && tensor->dtype() != DType::string && tensor->is_on_host() ? tensor : nullptr;
}

template <typename Item, typename Read>
std::vector<Item> items_of(std::span<const tenon_app_value* const> values, const Read& read) {
  std::vector<Item> items;
  items.reserve(values.size());
  for (const tenon_app_value* value : values) {
    items.push_back(std::invoke(read, required(value, "items[i]")->value));
  }
  return items;
}

}  // namespace

tenon_app_error* tenon_app_tensor_new(int32_t dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                                      tenon_app_value** made) {
  return making(made, [&] {
    // A wrong shape may be huge, so it is checked on a tensor that has no memory.
    std::max_align_t unread{};
    const Tensor outline = Tensor::borrow(type_of_numbers(dtype), shape_at(shape, rank), &unread);
    const std::span<const std::byte> elements = array_of(static_cast<const std::byte*>(data), bytes, "data");
    if (data != nullptr) {
      require_bytes(outline, bytes);
    }
    Tensor tensor(outline.dtype(), outline.shape());
    std::ranges::copy(elements, static_cast<std::byte*>(tensor.data()));
    return tensor;
  });
}

tenon_app_error* tenon_app_tensor_borrow(int32_t dtype, const int64_t* shape, size_t rank, void* data, size_t bytes,
                                         void* user, tenon_app_release release, tenon_app_value** made) {
  return guarded([&] {
    required(made, "made");
    const auto owner = std::make_shared<UserData>();
    Tensor tensor = Tensor::borrow(type_of_numbers(dtype), shape_at(shape, rank), data, owner);
    require_bytes(tensor, bytes);
    *made = new tenon_app_value{std::move(tensor)};
    owner->user = user;
    owner->release = release;
  });
}

tenon_app_error* tenon_app_strings_new(const int64_t* shape, size_t rank, const char* const* strings,
                                       const size_t* lengths, size_t count, tenon_app_value** made) {
  return making(made, [&] {
    std::vector<std::string> copies;
    copies.reserve(count);
    for (const char* first : array_of(strings, count, "strings")) {
      const size_t length = lengths != nullptr ? lengths[copies.size()] : std::strlen(required(first, "strings[i]"));
      const std::span<const char> text = array_of(first, length, "strings[i]");
      copies.emplace_back(text.begin(), text.end());
    }
    return Tensor::from_strings(shape_at(shape, rank), std::move(copies));
  });
}

tenon_app_error* tenon_app_sequence_new(int32_t kind, const tenon_app_value* const* items, size_t count,
                                        tenon_app_value** made) {
  return making(made, [&]() -> Value {
    if (kind == TENON_APP_MAP_SEQUENCE) {
      return MapSequence::from(items_of<Map>(array_of(items, count, "items"), &Value::map));
    }
    if (kind != TENON_APP_SEQUENCE) {
      refuse("`kind` must be TENON_APP_SEQUENCE or TENON_APP_MAP_SEQUENCE, got " + std::to_string(kind));
    }
    return items_of<Tensor>(array_of(items, count, "items"), &Value::tensor);
  });
}

tenon_app_error* tenon_app_map_new(const tenon_app_value* keys, const tenon_app_value* values, tenon_app_value** made) {
  return making(made, [&] {
    return Map::from(required(keys, "keys")->value.tensor(), required(values, "values")->value.tensor());
  });
}

void tenon_app_value_free(tenon_app_value* value) { delete value; }

int32_t tenon_app_value_kind(const tenon_app_value* value) {
  if (value == nullptr) {
    return TENON_APP_NOTHING;
  }
  if (value->value.is_tensor()) {
    return TENON_APP_TENSOR;
  }
  if (value->value.is_sequence()) {
    return TENON_APP_SEQUENCE;
  }
  return value->value.is_map() ? TENON_APP_MAP : TENON_APP_MAP_SEQUENCE;
}

size_t tenon_app_value_count(const tenon_app_value* value) {
  switch (tenon_app_value_kind(value)) {
    case TENON_APP_TENSOR: return static_cast<size_t>(value->value.tensor().count());
    case TENON_APP_SEQUENCE: return value->value.sequence().size();
    case TENON_APP_MAP: return value->value.map().size();
    case TENON_APP_MAP_SEQUENCE: return value->value.map_sequence().size();
    default: return 0;
  }
}

int32_t tenon_app_tensor_dtype(const tenon_app_value* tensor) {
  const Tensor* held = tensor_in(tensor);
  return held != nullptr ? static_cast<std::int32_t>(held->dtype()) : 0;
}

int64_t tenon_app_tensor_rank(const tenon_app_value* tensor) {
  const Tensor* held = tensor_in(tensor);
  return held != nullptr ? std::ssize(held->shape()) : -1;
}

const int64_t* tenon_app_tensor_shape(const tenon_app_value* tensor) {
  const Tensor* held = tensor_in(tensor);
  return held != nullptr ? held->shape().data() : nullptr;
}

void* tenon_app_tensor_data(const tenon_app_value* tensor) {
  const Tensor* held = readable_tensor_in(tensor);
  return held != nullptr ? held->data() : nullptr;
}

size_t tenon_app_tensor_bytes(const tenon_app_value* tensor) {
  const Tensor* held = readable_tensor_in(tensor);
  return held != nullptr ? held->byte_size() : 0;
}

const char* tenon_app_tensor_string(const tenon_app_value* tensor, size_t index, size_t* length) {
  if (length == nullptr) {
    return nullptr;
  }
  *length = 0;
  if (tenon_app_tensor_dtype(tensor) != TENON_APP_STRING || index >= tenon_app_value_count(tensor)) {
    return nullptr;
  }
  const std::string_view text = tensor->value.tensor().string(static_cast<std::int64_t>(index));
  *length = text.size();
  return text.empty() ? "" : text.data();
}

tenon_app_error* tenon_app_tensor_to_host(const tenon_app_value* tensor, tenon_app_value** made) {
  return making(made, [&] { return required(tensor, "tensor")->value.tensor().to_host(); });
}

tenon_app_error* tenon_app_sequence_item(const tenon_app_value* sequence, size_t index, tenon_app_value** made) {
  return making(made, [&]() -> Value {
    const Value& held = required(sequence, "sequence")->value;
    const size_t count = held.is_map_sequence() ? held.map_sequence().size() : held.sequence().size();
    if (index >= count) {
      refuse("index " + std::to_string(index) + " is outside a sequence of " + std::to_string(count));
    }
    return held.is_map_sequence() ? Value(held.map_sequence().at(index)) : Value(held.sequence()[index]);
  });
}

tenon_app_error* tenon_app_map_keys(const tenon_app_value* map, tenon_app_value** made) {
  return making(made, [&]() -> Tensor { return required(map, "map")->value.map().keys(); });
}

tenon_app_error* tenon_app_map_values(const tenon_app_value* map, tenon_app_value** made) {
  return making(made, [&]() -> Tensor { return required(map, "map")->value.map().values(); });
}
