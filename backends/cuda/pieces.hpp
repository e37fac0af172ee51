// Cutting a batch that is too large for one call of a library.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tenon::cuda {

/// The largest divisor of `count` up to `most`. Equal pieces can all use one algorithm. Both are at least 1.
inline std::int64_t even_piece(std::int64_t count, std::int64_t most) {
  std::int64_t piece = std::min(count, most);
  while (count % piece != 0) {
    --piece;
  }
  return piece;
}

}  // namespace tenon::cuda
