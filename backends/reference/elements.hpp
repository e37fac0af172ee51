// How one kernel serves every element type: it reads a wide type, computes plainly, and rounds once as it writes.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenon/kit/tensor.hpp"

namespace tenon::reference {

using Doubles = std::vector<double>;
using Integers = std::vector<std::int64_t>;

/// Between them, these hold every number of every element type exactly.
template <typename T>
concept Wide = std::same_as<T, double> || std::same_as<T, std::int64_t> || std::same_as<T, std::uint64_t>;

/// Dense numbers or bools of any type, at any byte address.
struct Elements {
  Elements(kit::Tensor tensor) : dtype(tensor.dtype()), data(tensor.data()) {}
  Elements(DType type, const void* first) : dtype(type), data(static_cast<const std::byte*>(first)) {}
  template <Wide T>
  Elements(const std::vector<T>& values) : Elements(dtype_of<T>, values.data()) {}

  DType dtype;
  const std::byte* data;
};

// Reading and writing convert as Cast does. A float rounds to nearest, and one of 8 bits or fewer saturates.
// An integer keeps its lowest bits, after a float is truncated (NaN gives 0). A bool is whether it is not 0.

/// Fills `values` with the elements from position `first` on.
template <Wide T>
void read(Elements source, std::int64_t first, std::span<T> values);

/// Stores `values` from position `first` on. Threads may share a tensor if their parts start on whole bytes.
template <Wide T>
void write(kit::Tensor target, std::int64_t first, std::span<const T> values);

template <Wide T>
std::vector<T> read_range(Elements source, std::int64_t first, std::int64_t count) {
  std::vector<T> values(static_cast<std::size_t>(count));
  read<T>(source, first, values);
  return values;
}

/// Widens each element as it is read, so that a kernel can read in any order with no wide copy of the tensor.
template <Wide T>
class Reader {
 public:
  explicit Reader(Elements source);

  T operator[](std::int64_t position) const { return load_(source_, position); }

 private:
  Elements source_;
  T (*load_)(Elements, std::int64_t) = nullptr;
};

template <Wide T>
T read_one(Elements source, std::int64_t position = 0) {
  return Reader<T>(source)[position];
}

template <Wide T>
void write_one(kit::Tensor target, std::int64_t position, T value) {
  write<T>(target, position, {&value, 1});
}

/// An omitted operand gives no elements.
template <Wide T>
std::vector<T> read_all(kit::Tensor source) {
  return source ? read_range<T>(source, 0, source.count()) : std::vector<T>();
}
inline Doubles read_doubles(kit::Tensor source) { return read_all<double>(source); }
inline Integers read_integers(kit::Tensor source) { return read_all<std::int64_t>(source); }

/// Does nothing for an omitted output.
template <Wide T>
void write_all(kit::Tensor target, const std::vector<T>& values) {
  if (target) {
    write<T>(target, 0, values);
  }
}

/// The value as an element of that type would hold it.
double rounded_to(DType dtype, double value);

/// Calls `compute(T{})` with the wide type that holds every element of this type.
template <typename Compute>
void with_wide_type(DType dtype, const Compute& compute) {
  if (is_float(dtype)) {
    compute(double{});
  } else if (dtype == DType::uint64) {
    compute(std::uint64_t{});
  } else {
    compute(std::int64_t{});
  }
}

/// The same for kernels that only add and multiply: integers of either sign go as uint64, which wraps.
template <typename Compute>
void with_wrapping_type(DType dtype, const Compute& compute) {
  if (is_float(dtype)) {
    compute(double{});
  } else {
    compute(std::uint64_t{});
  }
}

}  // namespace tenon::reference
