// The GEMM of bfloat16.
#include "gemm/bfloat16.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/bfloat16.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tiling-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace tiles;  // NOLINT(google-build-using-namespace)

void target_multiply_bfloat16(const Gemm& gemm, const Panels& right, std::int64_t first_column) {
  if constexpr (is_avx512) {
    multiply_in_slabs<hwy::bfloat16_t>(gemm, from_column(right, first_column));
  }
}

HWY_FLATTEN void target_pair_rows(const float* source, std::int64_t source_stride, float* pairs,
                                  std::int64_t pair_stride, std::int64_t rows, std::int64_t columns) {
  if constexpr (is_avx512) {
    for (std::int64_t row = 0; row < rows; row += 2) {
      for_each_span<1>(columns, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
        const float* const upper = source + row * source_stride + first;
        const std::int64_t count = columns - first;
        const Vector lower = row + 1 < rows ? load<Whole>(upper + source_stride, count) : hn::Zero(Floats());
        store<Whole>(pair_up(load<Whole>(upper, count), lower), pairs + row / 2 * pair_stride + first, count);
      });
    }
  }
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_multiply_bfloat16);
HWY_EXPORT(target_pair_rows);

void multiply_bfloat16_panels(const Gemm& gemm, const Panels& right, std::int64_t first_column) {
  HWY_DYNAMIC_DISPATCH(target_multiply_bfloat16)(gemm, right, first_column);
}

void pair_rows(const float* source, std::int64_t source_stride, float* pairs, std::int64_t pair_stride,
               std::int64_t rows, std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(target_pair_rows)(source, source_stride, pairs, pair_stride, rows, columns);
}

}  // namespace tenon::cpu
#endif
