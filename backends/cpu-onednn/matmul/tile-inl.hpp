// A tile of a product's results held in registers, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_TILE_INL
#undef TENON_CPU_TILE_INL
#else
#define TENON_CPU_TILE_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "arithmetic.hpp"
#include "matmul/product.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag tag;
inline constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
/// Six rows of two vectors fill x86's sixteen registers. Arm has twice as many, and needs more sums in flight.
inline constexpr int panel_vectors = (HWY_TARGET & HWY_ALL_NEON) != 0 ? 4 : 2;
inline constexpr std::int64_t width = panel_vectors * lanes;

template <int Rows, int Vectors, typename Sum = Vector>
using Sums = std::array<std::array<Sum, Vectors>, Rows>;

/// The sums stay in registers only if every loop over them is unrolled, and they are never copied as a whole.
template <std::size_t Rows, std::size_t Vectors, typename Sum>
HWY_INLINE void clear(std::array<std::array<Sum, Vectors>, Rows>& sums) {
#pragma GCC unroll 32
  for (std::size_t index = 0; index < Rows * Vectors; ++index) {
    sums[index / Vectors][index % Vectors] = hn::Zero(hn::DFromV<Sum>());
  }
}

/// Prefetches take numbers, since the address may lie past the end of an array.
inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

template <int Level>
HWY_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - Level);
}

/// Writes `count` results of one row, one by one.
HWY_INLINE void store_elements(const Product& product, std::int64_t row, std::int64_t column, const float* sums,
                               std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {
    const float bias = product.bias != nullptr ? product.bias[column + index] : 0;
    const float addend = product.addend != nullptr ? product.addend[row * product.addend_stride + column + index] : 0;
    product.result[row * product.result_stride + column + index] = sums[index] * product.scale + bias + addend;
  }
}

/// Writes the last columns of some rows, from `sums_stride` sums for each.
inline HWY_NOINLINE void store_edge(const Product& product, std::int64_t row, std::int64_t rows, std::int64_t column,
                                    const float* sums, std::int64_t sums_stride) {
  for (std::int64_t index = 0; index < rows; ++index) {
    store_elements(product, row + index, column, sums + index * sums_stride, product.columns - column);
  }
}

/// Writes the tile whose first result is at `row` and `column`, leaving out what lies past the last column.
template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void store(const Product& product, std::int64_t row, std::int64_t column,
                      const std::array<std::array<Vector, Vectors>, Rows>& sums) {
  if (column + static_cast<std::int64_t>(Vectors) * lanes > product.columns) {
    HWY_ALIGN std::array<float, Rows * Vectors * lanes> spilled;
#pragma GCC unroll 32
    for (std::size_t index = 0; index < Rows * Vectors; ++index) {
      hn::Store(sums[index / Vectors][index % Vectors], tag, spilled.data() + index * lanes);
    }
    store_edge(product, row, Rows, column, spilled.data(), Vectors * lanes);
    return;
  }
  const Vector scale = hn::Set(tag, product.scale);
  const float* const bias = product.bias;
  const std::int64_t addend_stride = product.addend_stride;
  const std::int64_t result_stride = product.result_stride;
  const float* const addend = product.addend != nullptr ? product.addend + row * addend_stride + column : nullptr;
  float* const result = product.result + row * result_stride + column;
  const auto write = [&](const auto& finish) HWY_ATTR {
#pragma GCC unroll 32
    for (std::size_t index = 0; index < Rows * Vectors; ++index) {
      const auto line = static_cast<std::int64_t>(index / Vectors);
      const auto offset = static_cast<std::int64_t>(index % Vectors) * lanes;
      hn::StoreU(finish(sums[line][index % Vectors], line, offset), tag, result + line * result_stride + offset);
    }
  };
  const auto biased = [&](Vector sum, std::int64_t /*line*/, std::int64_t offset) HWY_ATTR {
    return hn::MulAdd(sum, scale, bias != nullptr ? hn::LoadU(tag, bias + column + offset) : hn::Zero(tag));
  };
  if (addend == nullptr) {
    write(biased);
  } else {
    write([&](Vector sum, std::int64_t line, std::int64_t offset) HWY_ATTR {
      return hn::Add(biased(sum, line, offset), hn::LoadU(tag, addend + line * addend_stride + offset));
    });
  }
}

/// Cuts rows into tiles of nearly equal height. Calls `visit(height, first_row, last_row)` for the tiles of each of the
/// two heights, with `height` as a compile-time constant.
template <typename Visit>
HWY_INLINE void for_each_height(std::int64_t rows, const Visit& visit) {
  const std::int64_t count = divide_up(rows, tile_rows);
  const std::int64_t least = rows / count;
  const std::int64_t boundary = rows % count * (least + 1);
  for (std::int64_t height = boundary > 0 ? least + 1 : least; height >= least; --height) {
    const std::int64_t first = height > least ? 0 : boundary;
    const std::int64_t last = height > least ? boundary : rows;
    switch (height) {
      case 1: visit(std::integral_constant<int, 1>(), first, last); break;
      case 2: visit(std::integral_constant<int, 2>(), first, last); break;
      case 3: visit(std::integral_constant<int, 3>(), first, last); break;
      case 4: visit(std::integral_constant<int, 4>(), first, last); break;
      case 5: visit(std::integral_constant<int, 5>(), first, last); break;
      default: visit(std::integral_constant<int, tile_rows>(), first, last); break;
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
