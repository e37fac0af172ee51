// The matmul under every reference kernel that needs one.
#pragma once

#include <cstdint>
#include <vector>

#include "elements.hpp"
#include "tenon/kit/host.hpp"

namespace tenon::reference {

/// A dense matrix that starts at position `first` of a tensor or of a vector.
struct Matrix {
  Elements elements;
  std::int64_t first = 0;
  bool is_transposed = false;  ///< Whether it is stored column by column.
};

struct MatmulSizes {
  std::int64_t rows;
  std::int64_t inner;
  std::int64_t columns;
};

/// [rows, inner] times [inner, columns], summed in order, for T double or uint64. It runs on the host's threads,
/// and widens only a few rows and columns at a time.
template <Wide T>
std::vector<T> multiply(kit::Host host, MatmulSizes sizes, const Matrix& left, const Matrix& right);

}  // namespace tenon::reference
