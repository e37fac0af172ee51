// The micro-kernel, compiled once per target: include it after highway.h. A term of a sum is four bytes of the left
// operand, which are one float, a pair of bfloat16 or a group of uint8, so one loop serves all three.
#if defined(TENON_CPU_MICROKERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_MICROKERNEL_INL
#undef TENON_CPU_MICROKERNEL_INL
#else
#define TENON_CPU_MICROKERNEL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "gemm/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::tiles {

inline constexpr std::int64_t term_bytes = 4;
inline constexpr std::int64_t vector_bytes = lanes * term_bytes;

/// The terms of each sum, for one tap.
template <typename Input>
HWY_INLINE std::int64_t terms_of(const Gemm& gemm) {
  return divide_up(gemm.depth, term_bytes / std::int64_t{sizeof(Input)});
}

inline constexpr bool has_saturating_dot = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// Highway has VNNI only in a target that leaves out Cascade Lake, and for which every kernel would be compiled again.
// So the AVX-512 target spells the one instruction out, and asks the processor whether it has it.
inline Dot fastest_dot() {
#if HWY_ARCH_X86
  if (is_avx512 && __builtin_cpu_supports("avx512vnni")) {
    return Dot::vnni;
  }
#endif
  return has_saturating_dot ? Dot::saturating : Dot::widening;
}

/// Adds to each int32 the dot product of four uint8 inputs and four int8 weights, or if it widens, one half of that.
template <Dot Kind>
HWY_INLINE void add_dots(hn::Vec<Words> inputs, hn::Vec<Words> weights, int half, hn::Vec<Words>& sums) {
  const hn::Repartition<std::int16_t, Words> shorts;
  const hn::Repartition<std::uint16_t, Words> unsigned_shorts;
  hn::Vec<Words> dots;
  if constexpr (Kind == Dot::widening) {
    const auto left = hn::BitCast(unsigned_shorts, inputs);
    const auto right = hn::BitCast(shorts, weights);
    const auto factors = half == 0 ? hn::And(left, hn::Set(unsigned_shorts, 0xFF)) : hn::ShiftRight<8>(left);
    dots = hn::WidenMulPairwiseAdd(Words(), hn::BitCast(shorts, factors),
                                   hn::ShiftRight<8>(half == 0 ? hn::ShiftLeft<8>(right) : right));
  } else {
    const auto pairs = hn::SatWidenMulPairwiseAdd(shorts, hn::BitCast(hn::Repartition<std::uint8_t, Words>(), inputs),
                                                  hn::BitCast(hn::Repartition<std::int8_t, Words>(), weights));
    dots = hn::WidenMulPairwiseAdd(Words(), pairs, hn::Set(shorts, 1));
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (Kind == Dot::vnni) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
  } else {
    // Left to itself, GCC does all of a tile's multiplications first, and runs out of registers.
    asm volatile("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(dots.raw));
  }
#else
  sums = hn::Add(sums, dots);
#endif
}

/// Some rows and columns of a Gemm's result.
struct Tile {
  const Gemm& gemm;
  const Panels& right;
  const std::int32_t* row_sums;  ///< Of all rows of the left operand, if the weights have zero points.
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::int64_t end_column = 0;
  /// Each term fetches from this address and from one a panel further, and then moves on by the step.
  std::uintptr_t prefetch = address_of(right.data);
  std::uintptr_t prefetch_step = 0;
};

/// Where one tap's piece of a row of the left operand starts.
HWY_INLINE const std::byte* piece_of(const Gemm& gemm, std::int64_t row, std::int64_t tap, std::int64_t element_bytes) {
  const Indirection& pieces = gemm.indirection;
  return pieces.table != nullptr ? pieces.table[tap * pieces.stride + row] + pieces.offset
                                 : gemm.left.data + row * gemm.left_stride * element_bytes;
}

/// `Input` is the left operand's type. A `Skinny` tile has too few rows to hide the fetch of the next panel, so it
/// fetches ahead of itself, and may be several panels wide: memory serves several streams faster than one.
template <typename Input, int Rows, int Vectors, bool Skinny = false>
class Microkernel {
 public:
  /// Computes `Rows` rows, from the tile's first column to its end.
  static HWY_NOINLINE HWY_FLATTEN void run(const Tile& tile) {
    const Gemm& gemm = tile.gemm;
    for (std::int64_t column = tile.column; column < tile.end_column; column += Vectors * lanes) {
      const Source touched = gemm.addend ? gemm.addend : gemm.result.readable();
      const std::int64_t touched_bytes = is_bfloat16 ? touched.element_bytes() : term_bytes;
      TENON_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const std::uintptr_t start =
            address_of(touched.data) + ((tile.row + row) * gemm.result_stride + column) * touched_bytes;
        prefetch<1>(start);
        if constexpr (is_bfloat16 && Vectors > 2) {
          prefetch<1>(start + cache_line);
        }
      }
      Accumulators sums;
      if constexpr (is_int8) {
        run_int8(tile, column, sums);
      } else {
        add_all_terms(tile, column, sums);
        store_tile<is_bfloat16>(gemm, tile.row, column, sums,
                                [&](int /*vector*/) HWY_ATTR { return hn::Set(Floats(), gemm.scale); });
      }
    }
  }

 private:
  static constexpr bool is_int8 = std::is_same_v<Input, std::uint8_t>;
  static constexpr bool is_bfloat16 = std::is_same_v<Input, hwy::bfloat16_t>;
  using Lane = std::conditional_t<is_int8, std::int32_t, float>;
  using Accumulators = Sums<Rows, Vectors, Lane>;
  using Tag = hn::ScalableTag<Lane>;
  using Inputs = std::array<const std::byte*, Rows>;
  static constexpr int panels = divide_up(Vectors, panel_vectors);

  static HWY_INLINE void locate(const Tile& tile, std::int64_t tap, Inputs& inputs) {
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      inputs[row] = piece_of(tile.gemm, tile.row + row, tap, sizeof(Input));
    }
  }

  static HWY_INLINE bool is_all_zeros(const Indirection& pieces, std::int64_t tap, std::int64_t row) {
    const std::byte* const* const first = advanced(pieces.table, tap * pieces.stride + row);
    return first != nullptr && first[0] == pieces.zeros && std::count(first, first + Rows, pieces.zeros) == Rows;
  }

  template <Dot Kind>
  static HWY_INLINE void add_term(const std::byte* input, const void* weights, int half, hn::Vec<Tag>& sum) {
    Lane term;
    std::memcpy(&term, input, sizeof term);
    const auto factors = hn::LoadU(Tag(), static_cast<const Lane*>(weights));
    if constexpr (is_int8) {
      add_dots<Kind>(hn::Set(Tag(), term), factors, half, sum);
    } else if constexpr (is_bfloat16) {
      add_pair_dots(hn::Set(Tag(), term), factors, sum);
    } else {
      sum = hn::MulAdd(hn::Set(Tag(), term), factors, sum);
    }
  }

  /// `Kind` matters only to int8.
  template <Dot Kind, bool Fetches = true>
  static HWY_INLINE void add_taps(const Tile& tile, std::int64_t column, Accumulators& sums) {
    const std::int64_t piece_bytes = terms_of<Input>(tile.gemm) * term_bytes;
    const std::int64_t panel_bytes = tile.right.panel_bytes;
    const std::int64_t row_bytes = tile.right.row_bytes;
    const std::byte* weights = tile.right.data + column / panel_width * panel_bytes;
    constexpr std::int64_t rows_ahead = bytes_in_flight / (panels * panel_width * term_bytes);
    std::uintptr_t ahead = Skinny ? address_of(weights) + row_bytes * rows_ahead : tile.prefetch;
    const std::uintptr_t step = Skinny ? row_bytes : tile.prefetch_step;
    for (std::int64_t tap = 0; tap < tile.gemm.indirection.taps; ++tap) {
      if (is_all_zeros(tile.gemm.indirection, tap, tile.row)) {
        weights += piece_bytes / term_bytes * row_bytes;
        continue;
      }
      Inputs inputs;
      locate(tile, tap, inputs);
      // Unrolling this loop makes compilers spill sums, and is no faster when they do not.
      HWY_UNROLL(1)
      for (std::int64_t offset = 0; offset < piece_bytes; offset += term_bytes, weights += row_bytes, ahead += step) {
        TENON_UNROLL
        for (int panel = 0; Fetches && panel < panels; ++panel) {
          prefetch<2>(ahead + panel * panel_bytes);
          if constexpr (Skinny && panel_vectors * vector_bytes > cache_line) {
            prefetch<2>(ahead + panel * panel_bytes + cache_line);
          }
        }
        TENON_UNROLL
        for (int half = 0; half < (Kind == Dot::widening ? 2 : 1); ++half) {
          // Otherwise GCC keeps what it loaded for the first half, and runs out of registers.
          if (half > 0) {
            asm volatile("" ::: "memory");
          }
          sums.for_each([&](auto& sum, int row, int vector) HWY_ATTR {
            const std::int64_t place = vector / panel_vectors * panel_bytes + vector % panel_vectors * vector_bytes;
            add_term<Kind>(inputs[row] + offset, weights + place, half, sum);
          });
        }
      }
    }
  }

  /// For floats and for VNNI, whose loops are so short that a needless prefetch shows.
  static HWY_INLINE void add_all_terms(const Tile& tile, std::int64_t column, Accumulators& sums) {
    if (Skinny || tile.prefetch_step != 0) {
      add_taps<Dot::vnni>(tile, column, sums);
    } else {
      add_taps<Dot::vnni, false>(tile, column, sums);
    }
  }

  static HWY_INLINE void add_extra_groups(const Tile& tile, const Int8Panel* tables, Accumulators& sums) {
    TENON_UNROLL
    for (int panel = 0; panel < panels; ++panel) {
      for (const Int8Panel::ExtraGroup& group : tables[panel].extra_groups) {
        Inputs inputs;
        locate(tile, group.tap, inputs);
        sums.for_each([&](auto& sum, int row, int vector) HWY_ATTR {
          if (vector / panel_vectors == panel) {
            add_term<Dot::saturating>(inputs[row] + group.offset, &group.weights[vector % panel_vectors * vector_bytes],
                                      0, sum);
          }
        });
      }
    }
  }

  /// With zero points a and b, the sum of (x - a)(w - b) is that of x w, less a times that of (w - b), less b times
  /// that of x.
  static HWY_INLINE void run_int8(const Tile& tile, std::int64_t column, Accumulators& sums) {
    const Gemm& gemm = tile.gemm;
    const Int8Panel* const tables = tile.right.int8 + column / panel_width;
    const auto entries = [tables](auto member, int vector) {
      return (tables[vector / panel_vectors].*member).data() + vector % panel_vectors * lanes;
    };
    sums.for_each([&](auto& sum, int /*row*/, int vector) HWY_ATTR {
      sum = hn::Mul(hn::LoadU(Words(), entries(&Int8Panel::sums, vector)),
                    hn::Set(Words(), -gemm.left.quantization.zero_point));
    });
    if (is_avx512 && tile.right.dot == Dot::vnni) {
      add_all_terms(tile, column, sums);
    } else if (has_saturating_dot && tile.right.dot == Dot::saturating) {
      add_extra_groups(tile, tables, sums);
      add_taps<Dot::saturating>(tile, column, sums);
    } else {
      add_taps<Dot::widening>(tile, column, sums);
    }
    if (tile.row_sums != nullptr) {
      sums.for_each([&](auto& sum, int row, int vector) HWY_ATTR {
        const auto zero_points = hn::LoadU(Words(), entries(&Int8Panel::zero_points, vector));
        sum = hn::NegMulAdd(zero_points, hn::Set(Words(), tile.row_sums[tile.row + row]), sum);
      });
    }
    if (gemm.result.dtype == DType::int32) {
      std::array<std::int32_t, Rows * Vectors * lanes> results;
      sums.copy_to(results.data());
      const std::int64_t bytes = std::min(gemm.columns - column, Vectors * lanes) * term_bytes;
      HWY_UNROLL(1)
      for (int row = 0; row < Rows; ++row) {
        std::memcpy((gemm.result + ((tile.row + row) * gemm.result_stride + column)).data,
                    &results[row * Vectors * lanes], bytes);
      }
      return;
    }
    Sums<Rows, Vectors> floats;
    sums.for_each([&](auto& sum, int row, int vector)
                      HWY_ATTR { floats.at[row][vector] = hn::ConvertTo(Floats(), sum); });
    store_tile(gemm, tile.row, column, floats, [&](int vector) HWY_ATTR {
      return hn::Mul(hn::LoadU(Floats(), entries(&Int8Panel::scales, vector)), hn::Set(Floats(), gemm.scale));
    });
  }
};

}  // namespace tenon::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
