// Numbers the distinct words or numbers of a table, from 0 in the order of their coming.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "tenon/kit/tensor.hpp"

namespace tenon::cpu {

class Vocabulary {
 public:
  static constexpr std::int64_t absent = -1;

  static bool takes(DType dtype) {
    return dtype == DType::string || dtype == DType::int32 || dtype == DType::int64 || dtype == DType::float32 ||
           dtype == DType::float64;
  }

  /// Calls `visit` with the position and the key of each element in a range.
  template <typename Visit>
  static void for_each_key(kit::Tensor tensor, std::int64_t begin, std::int64_t end, const Visit& visit) {
    const auto visit_all = [&](const auto* elements) {
      for (std::int64_t position = begin; position < end; ++position) {
        visit(position, key_of(elements[position]));
      }
    };
    switch (tensor.dtype()) {
      case DType::int32: return visit_all(tensor.data<const std::int32_t>());
      case DType::int64: return visit_all(tensor.data<const std::int64_t>());
      case DType::float32: return visit_all(tensor.data<const float>());
      case DType::float64: return visit_all(tensor.data<const double>());
      default: return visit_all(tensor.data<const tenon_string>());
    }
  }

  std::int64_t size() const { return std::ssize(words_) + std::ssize(numbers_); }
  std::int64_t add(std::string_view word) { return words_.emplace(word, size()).first->second; }
  std::int64_t add(std::int64_t number) { return numbers_.emplace(number, size()).first->second; }
  std::int64_t find(std::string_view word) const { return find_in(words_, word); }
  std::int64_t find(std::int64_t number) const { return find_in(numbers_, number); }

 private:
  struct WordHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  static std::string_view key_of(const tenon_string& word) { return {word.data, word.length}; }
  static std::int64_t key_of(std::integral auto number) { return number; }
  /// Both zeros are one key, and so is every NaN.
  static std::int64_t key_of(std::floating_point auto number) {
    return std::isnan(number) ? -1 : std::bit_cast<std::int64_t>(number + 0.0);
  }

  static std::int64_t find_in(const auto& table, auto key) {
    const auto found = table.find(key);
    return found != table.end() ? found->second : absent;
  }

  std::unordered_map<std::string, std::int64_t, WordHash, std::equal_to<>> words_;
  std::unordered_map<std::int64_t, std::int64_t> numbers_;
};

}  // namespace tenon::cpu
