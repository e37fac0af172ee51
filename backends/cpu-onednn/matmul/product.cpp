// The float32 tiles, compiled for each kind of processor.
#include "matmul/product.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {
namespace {

/// A panel of this depth and the rows that it meets stay in the second-level cache together.
constexpr std::int64_t deepest_slab = width <= 16 ? 768 : 384;
constexpr std::int64_t panel_row_bytes = width * sizeof(float);
/// AVX-512 has the registers for tiles of two panels, or of eight rows, which load less for each multiplication.
/// Its panels stay narrow all the same, since the last one of a matrix is padded.
constexpr bool has_spare_registers = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

/// Fetches the next panel into the second-level cache a little at a time, while the tiles of this one compute.
struct Lookahead {
  std::uintptr_t address;
  std::uintptr_t step;
};

HWY_INLINE void prefetch_results(const Product& product, std::int64_t row, std::int64_t rows, std::int64_t column) {
  for (std::int64_t index = row; index < row + rows; ++index) {
    prefetch<1>(address_of(product.result + index * product.result_stride + column));
  }
  for (std::int64_t index = row; product.addend != nullptr && index < row + rows; ++index) {
    prefetch<1>(address_of(product.addend + index * product.addend_stride + column));
  }
}

template <int Rows, int Count>
HWY_INLINE void add_outer_product(const float* left, std::int64_t left_stride, const float* right,
                                  std::int64_t panel_stride, Sums<Rows, Count * panel_vectors>& sums) {
  std::array<Vector, Count * panel_vectors> weights;
#pragma GCC unroll 16
  for (int vector = 0; vector < Count * panel_vectors; ++vector) {
    weights[vector] = hn::LoadU(tag, right + vector / panel_vectors * panel_stride + vector % panel_vectors * lanes);
  }
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
    const Vector factor = hn::Set(tag, left[row * left_stride]);
#pragma GCC unroll 16
    for (int vector = 0; vector < Count * panel_vectors; ++vector) {
      sums[row][vector] = hn::MulAdd(factor, weights[vector], sums[row][vector]);
    }
  }
}

/// Multiplies some rows by `Count` panels, and gives where the lookahead got to.
template <int Rows, int Count>
HWY_NOINLINE HWY_FLATTEN std::uintptr_t multiply_tiles(const Product& product, std::int64_t first_row,
                                                       std::int64_t last_row, std::int64_t column, const Panels& panels,
                                                       Lookahead ahead) {
  const std::int64_t left_stride = product.left_stride;
  const std::int64_t panel_stride = panels.panel_stride;
  const std::int64_t depth_stride = panels.depth_stride;
  for (std::int64_t row = first_row; row < last_row; row += Rows) {
    prefetch_results(product, row, Rows, column);
    Sums<Rows, Count * panel_vectors> sums;
    clear(sums);
    const float* left = product.left + row * left_stride;
    const float* right = panels.data;
    // Unrolling this loop makes compilers spill sums, and is no faster when they do not.
    for (const float* const end = left + product.depth; left != end; ++left, right += depth_stride) {
#pragma GCC unroll 2
      for (int panel = 0; panel < Count; ++panel) {
        prefetch<2>(ahead.address + panel * panel_stride * sizeof(float));
      }
      ahead.address += ahead.step;
      add_outer_product<Rows, Count>(left, left_stride, right, panel_stride, sums);
    }
    store(product, row, column, sums);
  }
  return ahead.address;
}

/// A few rows use each weight too little to hide its fetch, so they read several panels at once: memory serves several
/// streams faster than one.
template <int Rows, int Streams>
HWY_NOINLINE HWY_FLATTEN void stream_tile(const Product& product, std::int64_t column, const Panels& right) {
  constexpr std::int64_t distance = 8;
  const float* weights = right.data + column / width * right.panel_stride;
  Sums<Rows, Streams * panel_vectors> sums;
  clear(sums);
  for (std::int64_t step = 0; step < product.depth; ++step, weights += right.depth_stride) {
#pragma GCC unroll 16
    for (int vector = 0; vector < Streams * panel_vectors; ++vector) {
      const float* const source =
          weights + vector / panel_vectors * right.panel_stride + vector % panel_vectors * lanes;
      if (vector % panel_vectors * lanes * sizeof(float) % cache_line == 0) {
        prefetch<1>(address_of(source) + distance * right.depth_stride * sizeof(float));
      }
      const Vector weight = hn::LoadU(tag, source);
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) {
        const Vector factor = hn::Set(tag, product.left[row * product.left_stride + step]);
        sums[row][vector] = hn::MulAdd(factor, weight, sums[row][vector]);
      }
    }
  }
  store(product, 0, column, sums);
}

template <int Rows, int Streams>
void stream(const Product& product, const Panels& right, std::int64_t column = 0) {
  for (; column + (Streams - 1) * width < product.columns; column += Streams * width) {
    stream_tile<Rows, Streams>(product, column, right);
  }
  if constexpr (Streams > 1) {
    stream<Rows, Streams / 2>(product, right, column);
  }
}

/// `following` is what will be multiplied after the slab's last panel.
template <int Count>
void multiply_slab(const Product& slab, const Panels& right, std::uintptr_t following, std::int64_t column = 0) {
  const bool is_packed = right.depth_stride == width;
  const std::int64_t tile_count = divide_up(slab.rows, tile_rows);
  const std::int64_t step = is_packed ? divide_up(panel_row_bytes, tile_count) : 0;
  // A tile that crosses the last column stores its results one by one, so only a narrow one may.
  constexpr std::int64_t least_columns = Count > 1 ? Count * width : 1;
  for (; column + least_columns <= slab.columns; column += Count * width) {
    const Panels panels{right.data + column / width * right.panel_stride, right.panel_stride, right.depth_stride};
    const bool is_last = column + Count * width >= slab.columns;
    const std::uintptr_t next = is_last ? following : address_of(panels.data + Count * right.panel_stride);
    Lookahead ahead{next, static_cast<std::uintptr_t>(step)};
    for_each_height(slab.rows, [&](auto rows, std::int64_t first, std::int64_t last) {
      ahead.address = multiply_tiles<rows(), Count>(slab, first, last, column, panels, ahead);
    });
  }
  if constexpr (Count > 1) {
    multiply_slab<1>(slab, right, following, column);
  }
}

void multiply_all(const Product& product, const Panels& right) {
  switch (product.rows) {
    case 1: return stream<1, 4>(product, right);
    case 2: return stream<2, 2>(product, right);
    case 3: return stream<3, 2>(product, right);
    case 4: return stream<4, 1>(product, right);
    case 5: return stream<5, 1>(product, right);
    case tile_rows: return stream<tile_rows, 1>(product, right);
    default: break;
  }
  if constexpr (has_spare_registers) {
    if (product.rows == 7 || product.rows == 8) {
      return product.rows == 7 ? stream<7, 1>(product, right) : stream<8, 1>(product, right);
    }
  }
  const std::int64_t slabs = std::max<std::int64_t>(1, divide_up(product.depth, deepest_slab));
  for (std::int64_t index = 0; index < slabs; ++index) {
    const std::int64_t first = product.depth * index / slabs;
    const std::int64_t end = product.depth * (index + 1) / slabs;
    // After the last slab, this thread is likely to take the next block of columns.
    const std::int64_t following =
        end < product.depth ? end * right.depth_stride : divide_up(product.columns, width) * right.panel_stride;
    multiply_slab<has_spare_registers ? 2 : 1>(
        product.depth_range(first, end - first),
        {right.data + first * right.depth_stride, right.panel_stride, right.depth_stride},
        address_of(right.data) + following * sizeof(float));
  }
}

template <int Columns>
HWY_INLINE void dot_products(const Product& product, std::int64_t row, std::int64_t column, const float* right,
                             std::int64_t column_stride) {
  const float* const left = product.left + row * product.left_stride;
  Sums<1, Columns> tile;
  clear(tile);
  auto& sums = tile[0];
  const auto add_part = [&](const auto& load) HWY_ATTR {
    const Vector factors = load(left);
#pragma GCC unroll 16
    for (int index = 0; index < Columns; ++index) {
      sums[index] = hn::MulAdd(factors, load(right + (column + index) * column_stride), sums[index]);
    }
  };
  std::int64_t step = 0;
  for (; step + lanes <= product.depth; step += lanes) {
    add_part([&](const float* source) HWY_ATTR { return hn::LoadU(tag, source + step); });
  }
  if (const auto rest = static_cast<std::size_t>(product.depth - step); rest > 0) {
    add_part([&](const float* source) HWY_ATTR { return hn::LoadN(tag, source + step, rest); });
  }
  std::array<float, Columns> totals;
#pragma GCC unroll 16
  for (int index = 0; index < Columns; ++index) {
    totals[index] = hn::ReduceSum(tag, sums[index]);
  }
  store_elements(product, row, column, totals.data(), Columns);
}

HWY_FLATTEN void multiply_by_dots(const Product& product, const float* right, std::int64_t column_stride) {
  constexpr int together = 8;
  for (std::int64_t column = 0; column < product.columns;) {
    const bool has_group = column + together <= product.columns;
    for (std::int64_t row = 0; row < product.rows; ++row) {
      if (has_group) {
        dot_products<together>(product, row, column, right, column_stride);
      } else {
        dot_products<1>(product, row, column, right, column_stride);
      }
    }
    column += has_group ? together : 1;
  }
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE::tiles

namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using tiles::multiply_all;
using tiles::multiply_by_dots;
std::int64_t target_panel_width() { return tiles::width; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_panel_width);
HWY_EXPORT(multiply_all);
HWY_EXPORT(multiply_by_dots);

std::int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(target_panel_width)(); }

void multiply_panels(const Product& product, const Panels& right) {
  HWY_DYNAMIC_DISPATCH(multiply_all)(product, right);
}

void multiply_transposed(const Product& product, const float* right, std::int64_t column_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_by_dots)(product, right, column_stride);
}

}  // namespace tenon::cpu
#endif
