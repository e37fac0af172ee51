// The look-ups, which Highway compiles once for each width of vector.
#include "signed_sums.hpp"

#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "signed_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::bcq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::RebindToUnsigned<decltype(floats)> integers;
using Floats = hn::Vec<decltype(floats)>;
using Integers = hn::Vec<decltype(integers)>;

constexpr std::int64_t lanes = hn::MaxLanes(floats);
constexpr int table_bits = std::countr_zero(static_cast<unsigned>(lanes));
constexpr int tables_per_word = (32 + table_bits - 1) / table_bits;
/// Enough independent sums to hide the latency of adding.
constexpr int block_vectors = 4;

void tabulate(const float* x, std::int64_t stride, std::int64_t count, float* tables) {
  std::array<Floats, table_bits> signs{};
  for (int bit = 0; bit < table_bits; ++bit) {
    const auto is_set = hn::TestBit(hn::Iota(integers, 0), hn::Set(integers, 1U << static_cast<unsigned>(bit)));
    signs[bit] = hn::IfThenElse(hn::RebindMask(floats, is_set), hn::Set(floats, 1), hn::Set(floats, -1));
  }
  for (std::int64_t word = 0; word < count; word += 32) {
    const std::int64_t end = HWY_MIN(word + 32, count);
    for (std::int64_t first = word; first < word + 32; first += table_bits) {
      Floats table = hn::Zero(floats);
      for (int bit = 0; bit < table_bits && first + bit < end; ++bit) {
        table = hn::MulAdd(signs[bit], hn::Set(floats, x[(first + bit) * stride]), table);
      }
      hn::StoreU(table, floats, tables);
      tables += lanes;
    }
  }
}

/// The entries that the lowest bits of each lane choose.
HWY_INLINE Floats look_up(Floats table, Integers bits) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // These permutations ignore the higher bits, and masking them would cost a quarter of the loop.
  return hn::TableLookupLanes(table, decltype(hn::IndicesFromVec(floats, bits)){bits.raw});
#else
  return hn::TableLookupLanes(table, hn::IndicesFromVec(floats, hn::And(bits, hn::Set(integers, lanes - 1))));
#endif
}

void sum_block(const std::uint32_t* block, std::int64_t words, const float* tables, float* sums) {
  std::array<Floats, block_vectors> totals{};
  for (std::int64_t word = 0; word < words; ++word) {
    std::array<Integers, block_vectors> bits{};
    HWY_UNROLL(block_vectors)
    for (Integers& vector : bits) {
      vector = hn::LoadU(integers, block);
      block += lanes;
    }
    HWY_UNROLL(tables_per_word)
    for (int group = 0; group < tables_per_word; ++group) {
      const Floats table = hn::LoadU(floats, tables);
      tables += lanes;
      HWY_UNROLL(block_vectors)
      for (int vector = 0; vector < block_vectors; ++vector) {
        totals[vector] = hn::Add(totals[vector], look_up(table, bits[vector]));
        bits[vector] = hn::ShiftRight<table_bits>(bits[vector]);
      }
    }
  }
  HWY_UNROLL(block_vectors)
  for (const Floats& total : totals) {
    hn::StoreU(total, floats, sums);
    sums += lanes;
  }
}

[[maybe_unused]] SignedSums routines() { return {block_vectors * lanes, tables_per_word * lanes, tabulate, sum_block}; }

}  // namespace
}  // namespace tenon::bcq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::bcq {

HWY_EXPORT(routines);
SignedSums signed_sums() { return HWY_DYNAMIC_DISPATCH(routines)(); }

}  // namespace tenon::bcq
#endif
