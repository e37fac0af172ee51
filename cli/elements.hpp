// The elements of a tensor of any type, as numbers and as text.
#pragma once

#include <cstdint>
#include <string>

#include "tenon/tensor.hpp"

namespace tenon::cli {

inline bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }

/// Reads a tensor in host memory, which it keeps alive.
class Elements {
 public:
  explicit Elements(const Tensor& tensor);

  /// Rounds a 64-bit integer. A complex tensor reads as its parts, of which it has twice its count.
  double as_double(std::int64_t index) const;
  /// Integers are exact, and strings are in quotes.
  std::string text(std::int64_t index) const;
  /// Whether the two have the same bits, or the same string, at this index.
  bool same_at(std::int64_t index, const Elements& other) const;

 private:
  template <typename T>
  T load(std::int64_t index) const;

  Tensor tensor_;
  const std::byte* bytes_;
};

/// As in "float32[1, 3]", "sequence of 2 tensors" or "nothing".
std::string type_of(const Value& value);

/// The elements if they are few; else their range, their mean and how many are not finite.
std::string summarise(const Value& value);

}  // namespace tenon::cli
