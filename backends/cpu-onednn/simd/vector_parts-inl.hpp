// Walks arrays of float32 a vector at a time, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_VECTOR_PARTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_VECTOR_PARTS_INL
#undef TENON_CPU_VECTOR_PARTS_INL
#else
#define TENON_CPU_VECTOR_PARTS_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::parts {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> tag;
inline constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
using Vector = hn::Vec<hn::ScalableTag<float>>;

/// One vector's worth of a row.
struct Whole {
  std::int64_t index;

  HWY_INLINE Vector load(const float* row, float /*filler*/ = 0) const { return hn::LoadU(tag, row + index); }
  HWY_INLINE void store(Vector values, float* row) const { hn::StoreU(values, tag, row + index); }
};

/// The end of a row, made up to a vector with a filler.
struct Rest {
  std::int64_t index;
  std::size_t count;

  HWY_INLINE Vector load(const float* row, float filler = 0) const {
    return hn::LoadNOr(hn::Set(tag, filler), tag, row + index, count);
  }
  HWY_INLINE void store(Vector values, float* row) const { hn::StoreN(values, tag, row + index, count); }
};

template <typename Visit>
HWY_INLINE void for_each_part(std::int64_t begin, std::int64_t end, const Visit& visit) {
  for (; begin + lanes <= end; begin += lanes) {
    visit(Whole{begin});
  }
  if (begin < end) {
    visit(Rest{begin, static_cast<std::size_t>(end - begin)});
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE::parts
HWY_AFTER_NAMESPACE();

#endif
