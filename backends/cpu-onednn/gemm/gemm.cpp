// The GEMMs of float32 and of int8.
#include "gemm/gemm.hpp"

#include <algorithm>

#include "gemm/bfloat16.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tiling-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)

std::int32_t sum_of_row(const Gemm& gemm, std::int64_t row) {
  const hn::Repartition<std::uint8_t, Floats> bytes;
  const hn::Repartition<std::uint64_t, Floats> totals;
  auto sums = hn::Zero(totals);
  for (std::int64_t tap = 0; tap < gemm.indirection.taps; ++tap) {
    const auto* const piece = reinterpret_cast<const std::uint8_t*>(piece_of(gemm, row, tap, 1));
    for (std::int64_t index = 0; index < gemm.depth; index += vector_bytes) {
      sums = hn::Add(sums, hn::SumsOf8(hn::LoadN(bytes, piece + index, gemm.depth - index)));
    }
  }
  return static_cast<std::int32_t>(hn::ReduceSum(totals, sums));
}

void multiply_int8(const Gemm& gemm, const Panels& right, std::uintptr_t following) {
  if (!right.has_zero_points) {
    multiply_slab<std::uint8_t>(gemm, right, following);
    return;
  }
  std::array<std::int32_t, 40 * tile_rows> row_sums;
  for (std::int64_t first = 0; first < gemm.rows; first += std::ssize(row_sums)) {
    const Gemm part = gemm.row_range(first, std::min(std::ssize(row_sums), gemm.rows - first));
    for (std::int64_t row = 0; row < part.rows; ++row) {
      row_sums[row] = sum_of_row(part, row);
    }
    multiply_slab<std::uint8_t>(part, right, following, row_sums.data());
  }
}

void target_multiply_panels(const Gemm& gemm, const Panels& whole, std::int64_t first_column) {
  const Panels right = from_column(whole, first_column);
  if (right.int8 != nullptr) {
    multiply_int8(gemm, right, next_block(gemm, right));
  } else {
    multiply_in_slabs<float>(gemm, right);
  }
}

template <int Columns>
HWY_INLINE void dot_products(const Gemm& gemm, std::int64_t row, std::int64_t column, const float* right,
                             std::int64_t column_stride) {
  const float* const left = gemm.left.floats() + row * gemm.left_stride;
  Sums<1, Columns> sums;
  for_each_span<1>(gemm.depth, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const Vector factors = load<Whole>(left + first, gemm.depth - first);
    sums.for_each([&](Vector& sum, int /*row*/, int index) HWY_ATTR {
      sum = hn::MulAdd(factors, load<Whole>(right + (column + index) * column_stride + first, gemm.depth - first), sum);
    });
  });
  const std::int64_t offset = row * gemm.result_stride + column;
  sums.for_each([&](Vector& sum, int /*row*/, int index) HWY_ATTR {
    const float bias = gemm.bias != nullptr ? gemm.bias[column + index] : 0;
    const float addend = gemm.addend ? gemm.addend.floats()[offset + index] : 0;
    gemm.result.floats()[offset + index] = hn::ReduceSum(Floats(), sum) * gemm.scale + bias + addend;
  });
}

HWY_FLATTEN void target_multiply_transposed(const Gemm& gemm, const float* right, std::int64_t column_stride) {
  constexpr int together = 8;
  for (std::int64_t column = 0; column < gemm.columns;) {
    const bool has_group = column + together <= gemm.columns;
    for (std::int64_t row = 0; row < gemm.rows; ++row) {
      if (has_group) {
        dot_products<together>(gemm, row, column, right, column_stride);
      } else {
        dot_products<1>(gemm, row, column, right, column_stride);
      }
    }
    column += has_group ? together : 1;
  }
}

GemmFormat target_format() { return {lanes, panel_width, tile_width, fastest_dot(), has_bfloat16_instructions()}; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_format);
HWY_EXPORT(target_multiply_panels);
HWY_EXPORT(target_multiply_transposed);

GemmFormat gemm_format() { return HWY_DYNAMIC_DISPATCH(target_format)(); }

void multiply_panels(const Gemm& gemm, const Panels& right, std::int64_t first_column) {
  if (gemm.rows == 0) {
    return;
  }
  if (gemm.left.is_bfloat16()) {
    multiply_bfloat16_panels(gemm, right, first_column);
  } else {
    HWY_DYNAMIC_DISPATCH(target_multiply_panels)(gemm, right, first_column);
  }
}

void multiply_transposed(const Gemm& gemm, const float* right, std::int64_t column_stride) {
  HWY_DYNAMIC_DISPATCH(target_multiply_transposed)(gemm, right, column_stride);
}

}  // namespace tenon::cpu
#endif
