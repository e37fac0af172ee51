// Vectors of neighbouring channels, of which the last may be partial. Compiled once per target: include it after
// highway.h.
#if defined(TENON_CPU_CHANNEL_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_CHANNEL_VECTORS_INL
#undef TENON_CPU_CHANNEL_VECTORS_INL
#else
#define TENON_CPU_CHANNEL_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

/// Goes before each loop over an array of vectors. GCC keeps such an array in registers only if it unrolls early.
/// With a sanitizer's checks in every copy, the unrolled GEMM would take many minutes to compile.
#if HWY_IS_SANITIZER
#define TENON_UNROLL
#else
#define TENON_UNROLL HWY_UNROLL(32)
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::channel_vectors {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr std::int64_t lanes = HWY_MAX_LANES_D(Floats);

/// Touches `count` floats, or a vector's worth if that is less. `Whole` promises that it is.
template <bool Whole>
HWY_INLINE Vector load(const float* source, std::int64_t count) {
  return Whole ? hn::LoadU(Floats(), source) : hn::LoadN(Floats(), source, static_cast<std::size_t>(count));
}

template <bool Whole>
HWY_INLINE void store(Vector values, float* target, std::int64_t count) {
  if constexpr (Whole) {
    hn::StoreU(values, Floats(), target);
  } else {
    hn::StoreN(values, Floats(), target, static_cast<std::size_t>(count));
  }
}

/// Covers `count` channels with calls of `visit.template operator()<Vectors, Whole>(first)`: as many as possible
/// for `Widest` vectors, then for single ones, and last for a partial one.
template <int Widest, typename Visit>
HWY_INLINE void for_each_span(std::int64_t count, const Visit& visit) {
  std::int64_t first = 0;
  for (; Widest > 1 && first + Widest * lanes <= count; first += Widest * lanes) {
    visit.template operator()<Widest, true>(first);
  }
  for (; first + lanes <= count; first += lanes) {
    visit.template operator()<1, true>(first);
  }
  if (first < count) {
    visit.template operator()<1, false>(first);
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE::channel_vectors
HWY_AFTER_NAMESPACE();

#endif
