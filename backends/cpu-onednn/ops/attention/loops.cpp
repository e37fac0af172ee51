// The inner loops of attention, compiled for each kind of processor.
#include "ops/attention/loops.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "base/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/loops.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/tile-inl.hpp"
#include "simd/vector_math-inl.hpp"
#include "simd/vector_parts-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace parts;
using tiles::Sums;
using tiles::tile_vectors;

constexpr float infinity = std::numeric_limits<float>::infinity();
/// The floats in 128 bits, within which shuffles are cheap.
constexpr int quad = 4;

HWY_INLINE Vector splat(float value) { return hn::Set(tag, value); }

/// A decoder reads each key and value once, from main memory. Fetching into the second-level cache keeps twice as many
/// bytes on their way as fetching into the first, or as leaving it to the processor.
HWY_INLINE void fetch_ahead(const float* address, std::int64_t floats_ahead) {
  tiles::prefetch<2>(tiles::address_of(address) + floats_ahead * sizeof(float));
}

template <bool HasPairs, int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const BlockProduct& product, std::int64_t first_row, std::int64_t column) {
  const StridedFloats left = product.left;
  const std::int64_t right_stride = product.right.row_stride;
  const std::int64_t ahead = product.rows_ahead * right_stride;
  const float* factors = left.data + first_row * left.row_stride;
  const float* right = product.right.data + column;
  Sums<Rows, Vectors> sums;
  HWY_UNROLL(1)
  for (std::int64_t terms = product.depth; terms > 0; --terms, factors += left.column_stride, right += right_stride) {
    if (!HasPairs && ahead != 0) {
      TENON_UNROLL
      for (std::int64_t offset = 0; offset < Vectors * lanes; offset += cache_line / sizeof(float)) {
        fetch_ahead(right + offset, ahead);
      }
    }
    sums.for_each([&](Vector& sum, int row, int vector) HWY_ATTR {
      const Vector factor = splat(factors[row * left.row_stride]);
      if constexpr (HasPairs) {
        tiles::add_pair_dots(factor, hn::LoadU(tag, right + vector * lanes), sum);
      } else {
        sum = hn::MulAdd(factor, hn::LoadU(tag, right + vector * lanes), sum);
      }
    });
  }
  const FloatRows result{product.result[first_row] + column, product.result.stride};
  if (product.adds) {
    sums.for_each([&](Vector& sum, int row, int vector)
                      HWY_ATTR { sum = hn::Add(sum, hn::LoadU(tag, result[row] + vector * lanes)); });
  }
  sums.for_each([&](Vector& sum, int row, int vector) HWY_ATTR { hn::StoreU(sum, tag, result[row] + vector * lanes); });
}

template <bool HasPairs, int... Index>
constexpr auto tile_multipliers(std::integer_sequence<int, Index...> /*all*/) {
  return std::array{&multiply_tile<HasPairs, Index / tile_vectors + 1, Index % tile_vectors + 1>...};
}

template <bool HasPairs>
void multiply(const BlockProduct& product) {
  static constexpr auto multipliers =
      tile_multipliers<HasPairs>(std::make_integer_sequence<int, tile_rows * tile_vectors>());
  const std::int64_t tile_count = divide_up(product.rows, tile_rows) * divide_up(product.columns, tile_vectors * lanes);
  const std::int64_t share = divide_up(product.upcoming.rows, tile_count);
  std::int64_t fetched = 0;
  for (std::int64_t column = 0; column < product.columns; column += tile_vectors * lanes) {
    const std::int64_t vectors = std::min<std::int64_t>(tile_vectors, (product.columns - column) / lanes);
    for (std::int64_t row = 0; row < product.rows; row += tile_rows, fetched += share) {
      product.upcoming.fetch(fetched, fetched + share);
      multipliers[(std::min(tile_rows, product.rows - row) - 1) * tile_vectors + vectors - 1](product, row, column);
    }
  }
}

/// Adds up the quads of a vector.
template <typename Tag>
HWY_INLINE auto fold_quads(Tag /*tag*/, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == quad) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return fold_quads(half, hn::Add(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
  }
}

HWY_INLINE Vector interleaved_sum(Vector first, Vector second) {
  return hn::Add(hn::InterleaveLower(tag, first, second), hn::InterleaveUpper(tag, first, second));
}

/// Each key is loaded once for all the queries, and four dot products share the shuffles that finish them.
template <int Rows>
HWY_NOINLINE HWY_FLATTEN void dot_tile(FloatRows queries, StridedFloats keys, std::int64_t count, FloatRows scores,
                                       std::int64_t ahead) {
  for (std::int64_t first = 0; first < count; first += quad) {
    std::array<const float*, quad> rows;
    TENON_UNROLL
    for (int key = 0; key < quad; ++key) {
      rows[key] = keys.data + std::min(first + key, count - 1) * keys.row_stride;
    }
    Sums<Rows, quad> sums;
    HWY_UNROLL(1)
    for (std::int64_t feature = 0; feature < queries.stride; feature += lanes) {
      sums.for_each([&](Vector& sum, int row, int key) HWY_ATTR {
        if (row == 0) {
          fetch_ahead(rows[key] + feature, ahead);
        }
        sum = hn::MulAdd(hn::LoadU(tag, queries[row] + feature), hn::LoadU(tag, rows[key] + feature), sum);
      });
    }
    TENON_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Vector dots = interleaved_sum(interleaved_sum(sums.at[row][0], sums.at[row][2]),
                                          interleaved_sum(sums.at[row][1], sums.at[row][3]));
      hn::StoreU(fold_quads(tag, dots), hn::Full128<float>(), scores[row] + first);
    }
  }
}

void dot_rows(FloatRows queries, std::int64_t query_count, StridedFloats keys, std::int64_t key_count, FloatRows scores,
              std::int64_t rows_ahead) {
  static constexpr std::array multipliers{&dot_tile<1>, &dot_tile<2>, &dot_tile<3>, &dot_tile<4>};
  constexpr std::int64_t most_rows = tile_vectors;
  for (std::int64_t row = 0; row < query_count; row += most_rows) {
    multipliers[std::min(most_rows, query_count - row) - 1]({queries[row], queries.stride}, keys, key_count,
                                                            {scores[row], scores.stride}, rows_ahead * keys.row_stride);
  }
}

/// What to subtract from scores: while all are minus infinity, their weights are to be zero and not NaN.
HWY_INLINE Vector origin_for(Vector top) { return hn::IfThenZeroElse(hn::Eq(top, splat(-infinity)), top); }

HWY_INLINE Vector weight_of(Vector score, Vector origin) {
  return math::exp2_nonpositive(hn::Mul(hn::Sub(score, origin), splat(math::log2_e)));
}

HWY_FLATTEN void scale(const float* source, float factor, float* result, std::int64_t count) {
  for_each_part(0, count, [&](auto part) HWY_ATTR { part.store(hn::Mul(part.load(source), splat(factor)), result); });
}

// A score that is NaN may be lost to the maximum, but makes its own weight NaN, and so the total.
HWY_FLATTEN void weigh_rows(FloatRows scores, std::int64_t queries, std::int64_t keys, const OnlineSoftmax& softmax) {
  for (std::int64_t query = 0; query < queries; ++query) {
    float* const row = scores[query];
    const Vector old_top = splat(softmax.tops[query]);
    Vector top = old_top;
    for_each_part(0, keys, [&](auto part) HWY_ATTR { top = hn::Max(top, part.load(row, -infinity)); });
    top = hn::MaxOfLanes(tag, top);
    const Vector origin = origin_for(top);
    Vector total = hn::Zero(tag);
    for_each_part(0, keys, [&](auto part) HWY_ATTR {
      const Vector weight = weight_of(part.load(row, -infinity), origin);
      part.store(weight, row);
      total = hn::Add(total, weight);
    });
    const float decay = hn::GetLane(weight_of(old_top, origin));
    softmax.tops[query] = hn::GetLane(top);
    softmax.totals[query] = softmax.totals[query] * decay + hn::ReduceSum(tag, total);
    scale(softmax.sums[query], decay, softmax.sums[query], softmax.features);
  }
}

HWY_FLATTEN void weigh_columns(FloatRows scores, std::int64_t keys, const OnlineSoftmax& softmax) {
  const FloatRows sums = softmax.sums;
  for (std::int64_t column = 0; column < scores.stride; column += lanes) {
    const Whole part{column};
    const Vector old_top = part.load(softmax.tops);
    Vector even = old_top;
    Vector odd = part.load(scores[keys - 1]);
    for (std::int64_t key = 0; key + 1 < keys; key += 2) {
      even = hn::Max(even, part.load(scores[key]));
      odd = hn::Max(odd, part.load(scores[key + 1]));
    }
    const Vector top = hn::Max(even, odd);
    const Vector origin = origin_for(top);
    Vector total = hn::Zero(tag);
    for (std::int64_t key = 0; key < keys; ++key) {
      const Vector weight = weight_of(part.load(scores[key]), origin);
      part.store(weight, scores[key]);
      total = hn::Add(total, weight);
    }
    const Vector decay = weight_of(old_top, origin);
    part.store(top, softmax.tops);
    part.store(hn::MulAdd(part.load(softmax.totals), decay, total), softmax.totals);
    for (std::int64_t feature = 0, features = softmax.features; feature < features; ++feature) {
      part.store(hn::Mul(part.load(sums[feature]), decay), sums[feature]);
    }
  }
}

/// One quad from every fourth row.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag whole, const float* const* rows, std::int64_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == quad) {
    return hn::LoadU(whole, *rows + offset);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(whole, load_quads(half, rows + hn::MaxLanes(half), offset), load_quads(half, rows, offset));
  }
}

HWY_FLATTEN void transpose(std::span<const float* const> rows, std::int64_t length, float factor, FloatRows target) {
  for (std::int64_t first = 0; first < std::ssize(rows); first += lanes) {
    std::array<const float*, lanes> band;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      band[lane] = rows[std::min(first + lane, std::ssize(rows) - 1)];
    }
    const Whole part{first};
    std::int64_t index = 0;
    for (; index + quad <= length; index += quad) {
      const auto quads = [&](int row) HWY_ATTR { return hn::Mul(load_quads(tag, &band[row], index), splat(factor)); };
      const Vector even_low = hn::InterleaveLower(tag, quads(0), quads(2));
      const Vector even_high = hn::InterleaveUpper(tag, quads(0), quads(2));
      const Vector odd_low = hn::InterleaveLower(tag, quads(1), quads(3));
      const Vector odd_high = hn::InterleaveUpper(tag, quads(1), quads(3));
      part.store(hn::InterleaveLower(tag, even_low, odd_low), target[index]);
      part.store(hn::InterleaveUpper(tag, even_low, odd_low), target[index + 1]);
      part.store(hn::InterleaveLower(tag, even_high, odd_high), target[index + 2]);
      part.store(hn::InterleaveUpper(tag, even_high, odd_high), target[index + 3]);
    }
    for (; index < length; ++index) {
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        target[index][first + lane] = band[lane][index] * factor;
      }
    }
  }
}

HWY_FLATTEN Extremes extremes(std::span<const float* const> rows, std::int64_t begin, std::int64_t end) {
  Vector bottom = splat(infinity);
  Vector top = splat(-infinity);
  auto found_nan = hn::MaskFalse(tag);
  const float* previous = nullptr;
  for (const float* const row : rows) {
    // The queries of a tile often share the rows of a mask.
    if (std::exchange(previous, row) != row) {
      for_each_part(begin, end, [&](auto part) HWY_ATTR {
        const Vector values = part.load(row, row[begin]);
        bottom = hn::Min(bottom, values);
        top = hn::Max(top, values);
        found_nan = hn::Or(found_nan, hn::IsNaN(values));
      });
    }
  }
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  return hn::AllFalse(tag, found_nan) ? Extremes{hn::ReduceMin(tag, bottom), hn::ReduceMax(tag, top)}
                                      : Extremes{nan, nan};
}

HWY_FLATTEN void add_scaled(const float* source, float factor, float* sums, std::int64_t count) {
  for_each_part(0, count, [&](auto part) HWY_ATTR {
    part.store(hn::MulAdd(part.load(source), splat(factor), part.load(sums)), sums);
  });
}

HWY_FLATTEN void fill_where(const float* flags, float flag, float filler, float* scores, std::int64_t count) {
  for_each_part(0, count, [&](auto part) HWY_ATTR {
    part.store(hn::IfThenElse(hn::Eq(part.load(flags), splat(flag)), splat(filler), part.load(scores)), scores);
  });
}

HWY_FLATTEN void cap(float* scores, float softcap, std::int64_t count) {
  for_each_part(0, count, [&](auto part) HWY_ATTR {
    part.store(hn::Mul(math::tanh(hn::Mul(part.load(scores), splat(1 / softcap))), splat(softcap)), scores);
  });
}

void widen_flags(const std::byte* flags, float* result, std::int64_t count) {
  const hn::Rebind<std::uint8_t, decltype(tag)> byte_tag;
  const hn::RebindToSigned<decltype(tag)> word_tag;
  std::int64_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    const auto words =
        hn::PromoteTo(word_tag, hn::LoadU(byte_tag, reinterpret_cast<const std::uint8_t*>(flags) + index));
    hn::StoreU(hn::Min(hn::ConvertTo(tag, words), splat(1)), tag, result + index);
  }
  for (; index < count; ++index) {
    result[index] = flags[index] != std::byte{0} ? 1 : 0;
  }
}

HWY_FLATTEN void rotate(const float* source, const float* cosines, const float* sines, std::int64_t pairs,
                        bool is_interleaved, float* result) {
  if (is_interleaved) {
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const float first = source[2 * pair];
      const float second = source[2 * pair + 1];
      result[2 * pair] = first * cosines[pair] - second * sines[pair];
      result[2 * pair + 1] = first * sines[pair] + second * cosines[pair];
    }
    return;
  }
  for_each_part(0, pairs, [&](auto part) HWY_ATTR {
    const Vector first = part.load(source);
    const Vector second = part.load(source + pairs);
    const Vector cosine = part.load(cosines);
    const Vector sine = part.load(sines);
    part.store(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), result);
    part.store(hn::MulAdd(second, cosine, hn::Mul(first, sine)), result + pairs);
  });
}

void stream(const std::byte* source, std::byte* target, std::int64_t bytes) {
  const hn::ScalableTag<std::uint8_t> byte_tag;
  if (tiles::address_of(target) % cache_line != 0 || bytes % cache_line != 0) {
    std::memcpy(target, source, bytes);
    return;
  }
  for (std::int64_t offset = 0; offset < bytes; offset += hn::MaxLanes(byte_tag)) {
    hn::Stream(hn::LoadU(byte_tag, reinterpret_cast<const std::uint8_t*>(source) + offset), byte_tag,
               reinterpret_cast<std::uint8_t*>(target) + offset);
  }
  hwy::FlushStream();
}

const AttentionLoops* loops_for_attention() {
  static constexpr AttentionLoops table{lanes,       multiply<false>, multiply<tiles::is_avx512>,
                                        dot_rows,    weigh_rows,      weigh_columns,
                                        transpose,   extremes,        scale,
                                        add_scaled,  fill_where,      cap,
                                        widen_flags, rotate,          stream};
  return &table;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(loops_for_attention);

const AttentionLoops& attention_loops() { return *HWY_DYNAMIC_DISPATCH(loops_for_attention)(); }

}  // namespace tenon::cpu
#endif
