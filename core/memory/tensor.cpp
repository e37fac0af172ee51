#include "tenon/tensor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "core/memory/storage.hpp"
#include "core/memory/stream.hpp"

namespace tenon {
namespace {

std::size_t checked_bytes(DType dtype, const std::vector<std::int64_t>& shape) {
  if (!dtype_from_number(static_cast<std::int64_t>(dtype))) {
    invalid("a tensor needs an element type, got number {}", static_cast<int>(dtype));
  }
  return byte_size(dtype, checked_count(shape));
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<std::int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), storage_(Storage::on_host(checked_bytes(dtype, shape_))) {
  std::memset(storage_->data, 0, storage_->capacity);
}

Tensor Tensor::borrow(DType dtype, std::vector<std::int64_t> shape, void* data, std::shared_ptr<void> owner) {
  const std::size_t bytes = checked_bytes(dtype, shape);
  if (bytes == 0) {
    return {dtype, std::move(shape)};
  }
  const std::size_t alignment = std::clamp(bits_of(dtype) / 8, 1, dtype == DType::complex64 ? 4 : 8);
  if (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    invalid("the memory of a {} tensor must be aligned to {} bytes and not null", dtype, alignment);
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.storage_ = std::make_shared<Storage>();
  tensor.storage_->data = data;
  tensor.storage_->capacity = bytes;
  tensor.storage_->owner = std::move(owner);
  return tensor;
}

Tensor Tensor::from_strings(std::vector<std::int64_t> shape, std::vector<std::string> values) {
  Tensor tensor(DType::string, std::move(shape));
  tensor.require_count(values.size());
  tensor.storage_->text = std::move(values);
  auto* element = static_cast<tenon_string*>(tensor.data());
  for (const std::string& value : tensor.storage_->text) {
    *element++ = {value.data(), value.size()};
  }
  return tensor;
}

std::int64_t Tensor::count() const { return storage_ ? checked_count(shape_) : 0; }

void* Tensor::data() const {
  if (storage_ && storage_->place != nullptr) {
    invalid("the tensor is on {}; call to_host() to read it", device());
  }
  return storage_ ? storage_->data : nullptr;
}

std::string_view Tensor::string(std::int64_t index) const {
  const std::span<const tenon_string> elements = values<const tenon_string>();
  if (index < 0 || index >= count()) {
    invalid("index {} is outside a tensor of {} strings", index, count());
  }
  return {elements[index].data, elements[index].length};
}

std::string Tensor::device() const { return name_of(storage_ ? storage_->place : nullptr); }

bool Tensor::is_on_host() const { return !storage_ || storage_->place == nullptr; }

Tensor Tensor::to_host() const { return is_on_host() ? *this : clone(); }

Tensor Tensor::clone() const {
  if (dtype_ == DType::string) {
    std::vector<std::string> text;
    for (const tenon_string& element : values<const tenon_string>()) {
      text.emplace_back(std::string_view(element.data, element.length));
    }
    return from_strings(shape_, std::move(text));
  }
  Tensor copy = *this;
  if (!storage_) {
    return copy;
  }
  copy.storage_ = Storage::on_host(byte_size());
  if (storage_->place == nullptr) {
    std::memcpy(copy.storage_->data, storage_->data, byte_size());
  } else {
    Stream stream(*storage_->place);
    if (storage_->is_borrowed()) {
      stream.follow_app();
    }
    stream.copy({.buffer = storage_->buffer}, {.data = copy.storage_->data}, byte_size());
    stream.wait();
  }
  return copy;
}

std::string Tensor::type_name() const { return fmt::format("{}[{}]", dtype_, fmt::join(shape_, ", ")); }

void Tensor::require_dtype(DType wanted) const {
  if (dtype_ != wanted) {
    invalid("the tensor holds {}, not {}", dtype_, wanted);
  }
}

void Tensor::require_count(std::size_t given) const {
  if (static_cast<std::size_t>(count()) != given) {
    invalid("a tensor of type {} needs {} values, got {}", type_name(), count(), given);
  }
}

std::string_view kind_of(const Value& value) {
  if (value.is_map() || value.is_map_sequence()) {
    return value.is_map() ? "a map" : "a sequence of maps";
  }
  return value.is_tensor() ? "a tensor" : value.is_sequence() ? "a sequence" : "nothing";
}

const Tensor& Value::tensor() const {
  if (!is_tensor()) {
    invalid("the value is {}, not a tensor", kind_of(*this));
  }
  return tensor_;
}

const std::vector<Tensor>& Value::sequence() const {
  if (!is_sequence()) {
    invalid("the value is {}, not a sequence", kind_of(*this));
  }
  return *parts_;
}

}  // namespace tenon
