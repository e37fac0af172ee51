// A tile of results that is held in registers, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_TILE_INL
#undef TENON_CPU_TILE_INL
#else
#define TENON_CPU_TILE_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "gemm/destination-inl.hpp"
#include "gemm/gemm.hpp"
#include "simd/bfloat16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {

using namespace channel_vectors;  // NOLINT(google-build-using-namespace)

/// Six rows of two vectors fill x86's sixteen registers, and six of four the thirty-two of Arm and AVX-512. The panels
/// of AVX-512 stay two vectors wide all the same, since the last one of a matrix is padded.
inline constexpr bool is_avx512 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;
inline constexpr int panel_vectors = (HWY_TARGET & HWY_ALL_NEON) != 0 ? 4 : 2;
inline constexpr int tile_vectors = is_avx512 ? 4 : panel_vectors;
inline constexpr std::int64_t panel_width = panel_vectors * lanes;
inline constexpr std::int64_t tile_width = tile_vectors * lanes;
static_assert(panel_width <= widest_panel);

/// The sums stay in registers only if every loop over them is unrolled, and they are never copied as a whole.
template <int Rows, int Vectors, typename Lane = float>
struct Sums {
  using Tag = hn::ScalableTag<Lane>;

  HWY_INLINE Sums() {
    for_each([](auto& sum, int /*row*/, int /*vector*/) HWY_ATTR { sum = hn::Zero(Tag()); });
  }

  /// Calls `visit(sum, row, vector)` with the shorter side innermost, whose operands then stay in registers too.
  template <typename Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    TENON_UNROLL
    for (int index = 0; index < Rows * Vectors; ++index) {
      const int row = Rows < Vectors ? index % Rows : index / Vectors;
      const int vector = Rows < Vectors ? index / Rows : index % Vectors;
      visit(at[row][vector], row, vector);
    }
  }

  /// Writes [Rows][Vectors * lanes] elements.
  HWY_INLINE void copy_to(Lane* target) {
    for_each([&](auto& sum, int row, int vector)
                 HWY_ATTR { hn::StoreU(sum, Tag(), target + (row * Vectors + vector) * lanes); });
  }

  hn::Vec<Tag> at[Rows][Vectors];
};

/// What a stream of weights has on order, to hide the latency of memory. Only the second-level cache can wait for so
/// many lines.
inline constexpr std::int64_t bytes_in_flight = 8192;

/// Prefetches take numbers, since the address may lie past the end of an array.
inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

template <int Level>
HWY_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - Level);
}

/// Writes the last columns of some rows, whose last vector is not full.
template <bool Narrow>
HWY_NOINLINE void store_edge(const Gemm& gemm, std::int64_t offset, std::int64_t rows, std::int64_t columns,
                             const float* results) {
  for (std::int64_t row = 0; row < rows; ++row, offset += gemm.result_stride) {
    for (std::int64_t column = 0; column < columns; column += lanes, results += lanes) {
      const std::int64_t count = std::min(lanes, columns - column);
      Vector sums = hn::LoadU(Floats(), results);
      if (const Source addend = gemm.addend + (offset + column)) {
        sums = hn::Add(sums, Narrow && addend.is_bfloat16() ? load_bfloat16<false>(addend.data, count)
                                                            : load<false>(addend.floats(), count));
      }
      sums = gemm.clamp ? clamp(sums, *gemm.clamp) : sums;
      if (const Target result = gemm.result + (offset + column); Narrow && result.is_bfloat16()) {
        store_bfloat16<false>(round_to_bfloat16(sums, sums), result.data, count);
      } else {
        store<false>(sums, result.floats(), count);
      }
    }
  }
}

/// Of the last vector, it writes only `last_lanes`.
template <int Rows, int Vectors>
HWY_INLINE void store_rounded(const Sums<Rows, Vectors>& sums, std::byte* result, std::int64_t stride,
                              std::int64_t last_lanes) {
  TENON_UNROLL
  for (int row = 0; row < Rows; ++row, result += 2 * stride) {
    const auto& values = sums.at[row];
    TENON_UNROLL
    for (int vector = 0; vector + 2 < Vectors; vector += 2) {
      store_bfloat16<true>(round_natively(values[vector], values[vector + 1]), result + 2 * lanes * vector, 2 * lanes);
    }
    constexpr int last_pair = (Vectors - 1) / 2 * 2;
    store_bfloat16<false>(round_natively(values[last_pair], values[Vectors - 1]), result + 2 * lanes * last_pair,
                          (Vectors - 1 - last_pair) * lanes + last_lanes);
  }
}

/// Finishes the tile whose first result is at `first_row` and `column`. Only its last vector may cross the last
/// column. `scale_of(vector)` takes the place of the Gemm's scale. Only a `Narrow` tile may have an addend or a result
/// of bfloat16.
template <bool Narrow = false, int Rows, int Vectors, typename Scale>
HWY_INLINE void store_tile(const Gemm& gemm, std::int64_t first_row, std::int64_t column, Sums<Rows, Vectors>& sums,
                           const Scale& scale_of) {
  const std::int64_t columns = gemm.columns - column;
  TENON_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    Vector bias = hn::Zero(Floats());
    if (gemm.bias != nullptr) {
      const float* const source = gemm.bias + column + vector * lanes;
      bias = vector + 1 < Vectors || columns >= Vectors * lanes ? load<true>(source, lanes)
                                                                : load<false>(source, columns % lanes);
    }
    const Vector scale = scale_of(vector);
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      sums.at[row][vector] = hn::MulAdd(sums.at[row][vector], scale, bias);
    }
  }
  const std::int64_t stride = gemm.result_stride;
  const std::int64_t offset = first_row * stride + column;
  const std::int64_t last_lanes = std::min(columns - (Vectors - 1) * lanes, lanes);
  const bool is_masked = Narrow && gemm.result.is_bfloat16() && (!gemm.addend || gemm.addend.is_bfloat16());
  if (last_lanes < lanes && !is_masked) {
    std::array<float, Rows * Vectors * lanes> results;
    sums.copy_to(results.data());
    store_edge<Narrow>(gemm, offset, Rows, columns, results.data());
    return;
  }
  if (Narrow && gemm.addend && gemm.addend.is_bfloat16()) {
    const std::byte* const addend = gemm.addend.data + 2 * offset;
    sums.for_each([&](Vector& sum, int row, int vector) HWY_ATTR {
      const std::byte* const source = addend + 2 * (row * stride + vector * lanes);
      sum = hn::Add(
          sum, vector + 1 < Vectors ? load_bfloat16<true>(source, lanes) : load_bfloat16<false>(source, last_lanes));
    });
  } else if (const float* const addend = gemm.addend.floats()) {
    sums.for_each([&](Vector& sum, int row, int vector) HWY_ATTR {
      sum = hn::Add(sum, hn::LoadU(Floats(), addend + offset + row * stride + vector * lanes));
    });
  }
  if (gemm.clamp) {
    sums.for_each([&](Vector& sum, int /*row*/, int /*vector*/) HWY_ATTR { sum = clamp(sum, *gemm.clamp); });
  }
  if constexpr (Narrow) {
    if (gemm.result.is_bfloat16()) {
      store_rounded(sums, gemm.result.data + 2 * offset, stride, last_lanes);
      return;
    }
  }
  float* const result = gemm.result.floats() + offset;
  sums.for_each([&](Vector& sum, int row, int vector)
                    HWY_ATTR { hn::StoreU(sum, Floats(), result + row * stride + vector * lanes); });
}

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
