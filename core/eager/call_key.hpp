// All that a cached call depends on, as bytes.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "shape_inference/attributes.hpp"

namespace tenon {

/// Every part has its length in front, so that no two calls spell the same key.
class CallKey {
 public:
  /// Longer parts are cut short, so a key of this size must not be kept.
  static constexpr std::size_t largest = std::size_t{64} << 10U;

  bool is_whole() const { return text().size() < largest; }
  std::string_view text() const { return {reinterpret_cast<const char*>(words_.data()), words_.size() * word}; }

  void add(std::int64_t number) { words_.push_back(number); }
  void add_address(const void* address) { add(reinterpret_cast<std::intptr_t>(address)); }
  void add(const Integers& numbers) {
    add(std::ssize(numbers));
    words_.append(numbers.data(), numbers.data() + numbers.size());
  }
  void add_bytes(const void* bytes, std::size_t count) {
    add(static_cast<std::int64_t>(count));
    const std::size_t kept = std::min(count, largest);
    const std::size_t start = words_.size();
    words_.resize(start + kept / word + 1);
    words_[words_.size() - 1] = 0;
    std::copy_n(static_cast<const char*>(bytes), kept, reinterpret_cast<char*>(words_.data() + start));
  }
  void add(const std::string& name) { add_bytes(name.data(), name.size()); }

  void add(const ConstantPtr& constant) {
    add(static_cast<std::int64_t>(constant->dtype()));
    add(constant->shape());
    if (constant->dtype() != DType::string) {
      add_bytes(constant->unaligned_data(), constant->byte_size());
      return;
    }
    for (const tenon_string& element :
         std::span(static_cast<const tenon_string*>(constant->data()), constant->count())) {
      add_bytes(element.data, element.length);
    }
  }

  void add(const Attribute& attribute) {
    add(attribute.kind());
    if (const auto* integers = attribute.values<std::int64_t>()) {
      add(*integers);
    } else if (const auto* floats = attribute.values<float>()) {
      add_bytes(floats->data(), floats->size() * sizeof(float));
    } else if (const auto* texts = attribute.values<std::string>()) {
      add_each(*texts);
    } else {
      add_each(*attribute.values<ConstantPtr>());
    }
  }

 private:
  static constexpr std::size_t word = sizeof(std::int64_t);

  template <typename T>
  void add_each(const std::vector<T>& items) {
    add(std::ssize(items));
    for (const T& item : items) {
      add(item);
    }
  }

  fmt::basic_memory_buffer<std::int64_t, 64> words_;
};

}  // namespace tenon
