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

template <int Rows, int Vectors, typename D = Tag>
HWY_INLINE Sums<Rows, Vectors, hn::Vec<D>> zeros(D element_tag = {}) {
  Sums<Rows, Vectors, hn::Vec<D>> sums;
  for (auto& row : sums) {
    for (auto& sum : row) {
      sum = hn::Zero(element_tag);
    }
  }
  return sums;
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

/// Writes the last columns of some rows, from one vector's worth of sums for each.
inline HWY_NOINLINE void store_edge(const Product& product, std::int64_t row, std::int64_t rows, std::int64_t column,
                                    const float* sums) {
  for (std::int64_t index = 0; index < rows; ++index) {
    store_elements(product, row + index, column, sums + index * lanes, product.columns - column);
  }
}

/// Writes the tile whose first result is at `row` and `column`, leaving out what lies past the last column.
template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void store(const Product& target, std::int64_t row, std::int64_t column,
                      const std::array<std::array<Vector, Vectors>, Rows>& sums) {
  const Product product = target;
  const std::int64_t room = product.columns - column;
  const Vector scale = hn::Set(tag, product.scale);
#pragma GCC unroll 16
  for (std::size_t vector = 0; vector < Vectors; ++vector) {
    const auto offset = static_cast<std::int64_t>(vector) * lanes;
    if (offset + lanes <= room) {
      const Vector bias = product.bias != nullptr ? hn::LoadU(tag, product.bias + column + offset) : hn::Zero(tag);
#pragma GCC unroll 16
      for (std::size_t index = 0; index < Rows; ++index) {
        const std::int64_t here = row + static_cast<std::int64_t>(index);
        Vector value = hn::MulAdd(sums[index][vector], scale, bias);
        if (product.addend != nullptr) {
          value = hn::Add(value, hn::LoadU(tag, product.addend + here * product.addend_stride + column + offset));
        }
        hn::StoreU(value, tag, product.result + here * product.result_stride + column + offset);
      }
    } else if (offset < room) {
      HWY_ALIGN std::array<float, Rows * lanes> spilled;
#pragma GCC unroll 16
      for (std::size_t index = 0; index < Rows; ++index) {
        hn::Store(sums[index][vector], tag, spilled.data() + index * lanes);
      }
      store_edge(target, row, Rows, column + offset, spilled.data());
    }
  }
}

/// Calls `visit(rows, first_row)` for tiles of nearly equal height, with `rows` as a compile-time constant.
template <typename Visit>
HWY_INLINE void for_each_tile(std::int64_t rows, const Visit& visit) {
  const std::int64_t count = divide_up(rows, tile_rows);
  const std::int64_t least = rows / count;
  const std::int64_t taller = rows % count;
  for (std::int64_t index = 0, row = 0; index < count; ++index) {
    const std::int64_t height = least + (index < taller ? 1 : 0);
    switch (height) {
      case 1: visit(std::integral_constant<int, 1>(), row); break;
      case 2: visit(std::integral_constant<int, 2>(), row); break;
      case 3: visit(std::integral_constant<int, 3>(), row); break;
      case 4: visit(std::integral_constant<int, 4>(), row); break;
      case 5: visit(std::integral_constant<int, 5>(), row); break;
      default: visit(std::integral_constant<int, tile_rows>(), row); break;
    }
    row += height;
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
