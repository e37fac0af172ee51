// Vectors of bfloat16, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_BFLOAT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_BFLOAT16_INL
#undef TENON_CPU_BFLOAT16_INL
#else
#define TENON_CPU_BFLOAT16_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "simd/channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::channel_vectors {

using Halves = hn::Repartition<std::uint16_t, Floats>;

template <bool Whole>
HWY_INLINE Vector load_bfloat16(const std::byte* source, std::int64_t count) {
  const hn::Rebind<std::uint16_t, Floats> tag;
  const auto* const halves = reinterpret_cast<const std::uint16_t*>(source);
  const auto bits = Whole ? hn::LoadU(tag, halves) : hn::LoadN(tag, halves, static_cast<std::size_t>(count));
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Floats>(), bits)));
}

template <bool Whole>
HWY_INLINE void store_bfloat16(hn::Vec<Halves> values, std::byte* target, std::int64_t count) {
  if constexpr (Whole) {
    hn::StoreU(values, Halves(), reinterpret_cast<std::uint16_t*>(target));
  } else {
    hn::StoreN(values, Halves(), reinterpret_cast<std::uint16_t*>(target), static_cast<std::size_t>(count));
  }
}

/// The nearest numbers to two vectors, with ties to even.
HWY_INLINE hn::Vec<Halves> round_to_bfloat16(Vector low, Vector high) {
  return hn::BitCast(Halves(), hn::OrderedDemote2To(hn::Rebind<hwy::bfloat16_t, Halves>(), low, high));
}

// Highway has AVX-512's bfloat16 instructions only in targets for which every kernel would be compiled again. So the
// AVX-512 target spells the two out, for code that runs only if the processor says that it has them. Both take
// subnormal numbers for zero.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
inline bool has_bfloat16_instructions() { return __builtin_cpu_supports("avx512bf16"); }

HWY_INLINE hn::Vec<Halves> round_natively(Vector low, Vector high) {
  hn::Vec<Halves> rounded;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded.raw) : "v"(low.raw), "v"(high.raw));
  return rounded;
}

/// Each lane of the operands is a pair of bfloat16, and adds their dot product to its sum.
HWY_INLINE void add_pair_dots(Vector left, Vector right, Vector& sums) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
}

/// Such pairs, each from one lane of the two vectors.
HWY_INLINE Vector pair_up(Vector first, Vector second) {
  const auto lane = hn::Iota(Halves(), 0);
  const auto source = hn::Add(hn::ShiftRight<1>(lane), hn::ShiftLeft<4>(hn::And(lane, hn::Set(Halves(), 1))));
  return hn::BitCast(Floats(),
                     hn::TableLookupLanes(round_natively(first, second), hn::IndicesFromVec(Halves(), source)));
}
#else
inline bool has_bfloat16_instructions() { return false; }

// Only code that is discarded names these.
hn::Vec<Halves> round_natively(Vector low, Vector high);
void add_pair_dots(Vector left, Vector right, Vector& sums);
Vector pair_up(Vector first, Vector second);
#endif

}  // namespace tenon::cpu::HWY_NAMESPACE::channel_vectors
HWY_AFTER_NAMESPACE();

#endif
