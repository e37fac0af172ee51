// The two operators on binary-coded weights, and what their definitions and kernels agree on.
//
// A row of the matrix is the sum of its planes, each a scale times a vector of signs. `clusters` gives
// (bits, rows) for each run of rows, where bits is the planes in a row. `binary` holds one sign a bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tenon/kit/registry.hpp"

namespace tenon::bcq {

inline constexpr const char* domain = "example.bcq";

/// The positions of the inputs.
namespace fully_connected {
inline constexpr std::size_t x = 0;
inline constexpr std::size_t scales = 1;
inline constexpr std::size_t binary = 2;
inline constexpr std::size_t bias = 3;
inline constexpr std::size_t clusters = 4;
}  // namespace fully_connected

namespace gather {
inline constexpr std::size_t scales = 0;
inline constexpr std::size_t binary = 1;
inline constexpr std::size_t indices = 2;
inline constexpr std::size_t clusters = 3;
}  // namespace gather

/// Calls `visit(row, first_plane, bits)` for the rows from `begin` up to `end`.
template <typename Visit>
void for_each_row(std::span<const std::int32_t> clusters, std::int64_t begin, std::int64_t end, const Visit& visit) {
  std::int64_t first_row = 0;
  std::int64_t first_plane = 0;
  for (std::size_t entry = 0; entry < clusters.size() && begin < end; entry += 2) {
    const std::int64_t bits = clusters[entry];
    const std::int64_t rows = clusters[entry + 1];
    for (; begin < end && begin < first_row + rows; ++begin) {
      visit(begin, first_plane + ((begin - first_row) * bits), bits);
    }
    first_row += rows;
    first_plane += rows * bits;
  }
}

void add_definitions(kit::Registry& registry);
void add_fully_connected_kernel(kit::Registry& registry);
void add_gather_kernel(kit::Registry& registry);

}  // namespace tenon::bcq
