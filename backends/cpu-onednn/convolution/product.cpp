// The micro-kernel of convolution, and the two orders in which it walks a product.
#include "convolution/product.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/product.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "codes/quads-inl.hpp"
#include "convolution/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {
namespace {

namespace quad_products = cpu::HWY_NAMESPACE::quad_products;

/// Six rows of these, the weights and one input fill the registers: 16 up to AVX2, and 32 on AVX-512 and Arm.
constexpr int panel_vectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr std::int64_t panel_width = panel_vectors * lanes;
constexpr bool has_quads = quad_products::compiled != Quads::absent;
/// The rows of a tile that is one vector wide. Six would leave the multipliers waiting for their own results.
constexpr std::int64_t tall_rows = 2 * tile_rows;
/// Spread over this many tiles, a panel arrives no faster than memory can deliver it.
constexpr std::int64_t most_fetching_tiles = 8;

struct Tile {
  std::int64_t first_row;
  std::int64_t first_column;
  std::int64_t end_column;
  /// If there is a step, each term fetches from this address, which may lie past the weights, and moves on by it.
  std::uintptr_t prefetch = 0;
  std::uintptr_t prefetch_step = 0;
};

/// Stores sums whose last vector is not full.
HWY_NOINLINE void store_ragged(const Product& product, const float* sums, std::int64_t rows, std::int64_t columns,
                               std::int64_t offset) {
  const Destination destination(product.output, product.addend, *product.epilogue);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; column += lanes) {
      const Vector values = hn::LoadU(Floats(), sums + row * panel_width + column);
      destination.put<false>(values, offset + row * product.output_stride + column, columns - column);
    }
  }
}

using Words = hn::RebindToSigned<Floats>;

/// Codes and their sums travel as the bits of floats.
template <Terms Kind>
HWY_INLINE Vector multiply_add(Vector input, Vector weights, Vector sums) {
  const hn::Repartition<std::int16_t, Floats> shorts;
  const auto add = [&](hn::Vec<Words> products)
                       HWY_ATTR { return hn::BitCast(Floats(), hn::Add(hn::BitCast(Words(), sums), products)); };
  if constexpr (Kind == Terms::quads && quad_products::compiled == Quads::exact) {
    quad_products::add_exactly(sums, input, weights);
    return sums;
  } else if constexpr (Kind == Terms::quads) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(shorts, hn::BitCast(hn::Repartition<std::uint8_t, Floats>(), input),
                                                  hn::BitCast(hn::Repartition<std::int8_t, Floats>(), weights));
    return add(hn::WidenMulPairwiseAdd(Words(), pairs, hn::Set(shorts, 1)));
  } else if constexpr (Kind == Terms::pairs) {
    return add(hn::WidenMulPairwiseAdd(Words(), hn::BitCast(shorts, input), hn::BitCast(shorts, weights)));
  } else {
    return hn::MulAdd(input, weights, sums);
  }
}

/// Sums that stay in registers, since every loop over them is unrolled.
template <int Rows, int Vectors, Terms Kind>
class Sums {
 public:
  HWY_INLINE explicit Sums(const float* bias) {
    TENON_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Vector start = bias != nullptr ? hn::LoadU(Floats(), bias + vector * lanes) : hn::Zero(Floats());
      TENON_UNROLL
      for (int row = 0; row < Rows; ++row) {
        sums_[row][vector] = start;
      }
    }
  }

  HWY_INLINE void add_term(const float* const* inputs, std::int64_t term, const float* weights) {
    Vector factors[Vectors];
    TENON_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      factors[vector] = hn::LoadU(Floats(), weights + vector * lanes);
    }
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Vector input = hn::Set(Floats(), inputs[row][term]);
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums_[row][vector] = multiply_add<Kind>(input, factors[vector], sums_[row][vector]);
      }
    }
  }

  template <typename Action>
  HWY_INLINE void add_terms(const float* const* inputs, std::int64_t terms, const float* weights, Action&& meanwhile) {
    const auto add = [&](std::int64_t term) HWY_ATTR {
      meanwhile();
      add_term(inputs, term, weights + term * Vectors * lanes);
    };
    if constexpr (Kind == Terms::floats) {
      HWY_UNROLL(2)
      for (std::int64_t term = 0; term < terms; ++term) {
        add(term);
      }
    } else {
      HWY_UNROLL(1)
      for (std::int64_t term = 0; term < terms; ++term) {
        add(term);
      }
    }
  }

  HWY_INLINE void start_at_zero_point(const CodePanel& panel, std::int32_t zero) {
    TENON_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const auto start = hn::Mul(hn::LoadU(Words(), panel.sums.data() + vector * lanes), hn::Set(Words(), -zero));
      TENON_UNROLL
      for (int row = 0; row < Rows; ++row) {
        sums_[row][vector] = hn::BitCast(Floats(), start);
      }
    }
  }

  HWY_INLINE void scale_codes(const float* scale, const float* bias) {
    TENON_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Vector factor = hn::LoadU(Floats(), scale + vector * lanes);
      const Vector shift = hn::LoadU(Floats(), bias + vector * lanes);
      TENON_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Vector sum = hn::ConvertTo(Floats(), hn::BitCast(Words(), sums_[row][vector]));
        sums_[row][vector] = hn::MulAdd(sum, factor, shift);
      }
    }
  }

  HWY_INLINE void add(const float* addend, std::int64_t stride) {
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums_[row][vector] = hn::Add(sums_[row][vector], hn::LoadU(Floats(), addend + row * stride + vector * lanes));
      }
    }
  }

  HWY_INLINE void clamp_to(float lowest, float highest) {
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums_[row][vector] = clamp(sums_[row][vector], hn::Set(Floats(), lowest), hn::Set(Floats(), highest));
      }
    }
  }

  HWY_INLINE void store(float* output, std::int64_t stride) const {
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        hn::StoreU(sums_[row][vector], Floats(), output + row * stride + vector * lanes);
      }
    }
  }

 private:
  Vector sums_[Rows][Vectors];
};

/// Null if the rows are evenly spaced.
HWY_INLINE const float* const* gathered_rows(const Product& product, std::int64_t segment, std::int64_t first_row) {
  return product.gather != nullptr ? product.gather + segment * product.gather_stride + first_row : nullptr;
}

template <int Rows>
HWY_INLINE void locate_rows(const Product& product, const float* const* gathered, std::int64_t first_row,
                            const float* (&inputs)[Rows]) {
  TENON_UNROLL
  for (int row = 0; row < Rows; ++row) {
    inputs[row] = gathered != nullptr ? gathered[row] : product.input + (first_row + row) * product.input_stride;
    inputs[row] += product.input_offset;
  }
}

template <int Rows, int Vectors, Terms Kind>
HWY_FLATTEN void multiply_tile(const Product& product, const Tile& tile) {
  constexpr bool has_codes = Kind != Terms::floats;
  constexpr bool may_spill = Kind == Terms::quads && quad_products::compiled == Quads::saturating;
  const Epilogue& epilogue = *product.epilogue;
  const std::int64_t terms = product.segment_terms;
  const float* weights = product.weights + tile.first_column * product.segments * terms;
  const float* touched = product.addend != nullptr ? product.addend : product.output;
  auto fetch_ahead = [address = tile.prefetch, step = tile.prefetch_step]() mutable {
    hwy::Prefetch(reinterpret_cast<const float*>(address));  // NOLINT(performance-no-int-to-ptr)
    address += step;
  };
  for (std::int64_t column = tile.first_column; column < tile.end_column; column += panel_width) {
    const std::int64_t offset = tile.first_row * product.output_stride + column;
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      hwy::Prefetch(touched + offset + row * product.output_stride);
    }

    Sums<Rows, Vectors, Kind> sums(has_codes ? nullptr : advanced(product.bias, column));
    const float* inputs[Rows];
    if constexpr (has_codes) {
      const CodePanel& panel = product.code_panels[column / panel_width];
      sums.start_at_zero_point(panel, product.input_zero);
      for (std::size_t index = 0; may_spill && index < panel.spills.size(); ++index) {
        const Spill& spill = panel.spills[index];
        locate_rows(product, gathered_rows(product, spill.segment, tile.first_row), tile.first_row, inputs);
        sums.add_term(inputs, spill.term, panel.spilled_words.data() + index * Vectors * lanes);
      }
    }
    for (std::int64_t segment = 0; segment < product.segments; ++segment) {
      const float* const* gathered = gathered_rows(product, segment, tile.first_row);
      if (gathered != nullptr && gathered[0] == product.zeros &&
          std::count(gathered, gathered + Rows, product.zeros) == Rows) {
        weights += terms * Vectors * lanes;
        continue;
      }
      locate_rows(product, gathered, tile.first_row, inputs);
      if (tile.prefetch_step == 0) {
        sums.add_terms(inputs, terms, weights, [] {});
      } else {
        sums.add_terms(inputs, terms, weights, fetch_ahead);
      }
      weights += terms * Vectors * lanes;
    }

    if (has_codes && product.code_scale != nullptr) {
      sums.scale_codes(product.code_scale + column, product.bias + column);
    }
    if (tile.end_column - column < Vectors * lanes) {
      float ragged[Rows * panel_width];
      sums.store(ragged, panel_width);
      store_ragged(product, ragged, Rows, tile.end_column - column, offset);
      return;
    }
    if (const float* addend = epilogue.early(product.addend)) {
      sums.add(addend + offset, product.output_stride);
    }
    if (epilogue.clamps) {
      sums.clamp_to(epilogue.lowest, epilogue.highest);
    }
    sums.store(product.output + offset, product.output_stride);
  }
}

template <Terms Kind, std::size_t... Index>
constexpr auto list_tile_kernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{&multiply_tile<Index / panel_vectors + 1, Index % panel_vectors + 1, Kind>...};
}

/// The tile's columns are whole panels, or part of one.
void run_tile(const Product& product, std::int64_t rows, const Tile& tile) {
  using Shapes = std::make_index_sequence<tile_rows * panel_vectors>;
  static constexpr std::array kernels{list_tile_kernels<Terms::floats>(Shapes()),
                                      list_tile_kernels<Terms::pairs>(Shapes()),
                                      list_tile_kernels<has_quads ? Terms::quads : Terms::pairs>(Shapes())};
  const std::int64_t vectors = divide_up(std::min(tile.end_column - tile.first_column, panel_width), lanes);
  kernels[static_cast<int>(product.terms) / 2][(rows - 1) * panel_vectors + vectors - 1](product, tile);
}

/// The rows of the next tile. The last few tiles take five rows each if that avoids one too low to keep the
/// multipliers busy.
std::int64_t next_rows(std::int64_t left) {
  if (left <= tile_rows) {
    return left;
  }
  return left > tile_rows * (tile_rows - 2) ? tile_rows : divide_up(left, divide_up(left, tile_rows));
}

void multiply_by_rows(const Product& product) {
  const std::int64_t whole = product.columns / panel_width * panel_width;
  const bool is_narrow = product.columns <= lanes && product.terms == Terms::floats;
  for (std::int64_t row = 0; row < product.rows;) {
    const bool is_tall = is_narrow && product.rows - row >= tall_rows;
    const std::int64_t rows = is_tall ? tall_rows : next_rows(product.rows - row);
    if (whole > 0) {
      run_tile(product, rows, {row, 0, whole});
    }
    if (is_tall) {
      multiply_tile<tall_rows, 1, Terms::floats>(product, {row, 0, product.columns});
    } else if (whole < product.columns) {
      run_tile(product, rows, {row, whole, product.columns});
    }
    const std::int64_t offset = row * product.output_stride;
    product.epilogue->finish(product.output + offset, advanced(product.addend, offset), rows, product.columns,
                             product.output_stride);
    row += rows;
  }
}

void multiply_by_panels(const Product& product) {
  const std::int64_t terms = product.segments * product.segment_terms;
  // The last few tiles of a panel fetch the next one between them.
  const std::int64_t tiles = divide_up(product.rows, tile_rows);
  const std::int64_t fetching = std::min(tiles, most_fetching_tiles);
  const auto step = static_cast<std::uintptr_t>(divide_up(panel_width * std::int64_t{sizeof(float)}, fetching));
  for (std::int64_t column = 0; column < product.columns; column += panel_width) {
    const std::int64_t end = std::min(product.columns, column + panel_width);
    auto prefetch = reinterpret_cast<std::uintptr_t>(product.weights + round_up(end, lanes) * terms);
    for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const std::int64_t rows = next_rows(product.rows - row);
      const std::uintptr_t own_step = tile >= tiles - fetching ? step : 0;
      run_tile(product, rows, {row, column, end, prefetch, own_step});
      prefetch += own_step * static_cast<std::uintptr_t>(terms);
      row += rows;
    }
  }
  product.epilogue->finish(product.output, product.addend, product.rows, product.columns, product.output_stride);
}

}  // namespace

PanelFormat target_panel_format() { return {lanes, panel_width, quad_products::available()}; }

void target_multiply(const Product& product) {
  if (product.streams_weights) {
    multiply_by_panels(product);
  } else {
    multiply_by_rows(product);
  }
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {

HWY_EXPORT(target_panel_format);
HWY_EXPORT(target_multiply);

PanelFormat panel_format() { return HWY_DYNAMIC_DISPATCH(target_panel_format)(); }

void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(target_multiply)(product); }

}  // namespace tenon::cpu::convolution
#endif
