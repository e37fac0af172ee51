// Running reductions of vectors, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_SPATIAL_REDUCERS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_SPATIAL_REDUCERS_INL
#undef TENON_CPU_SPATIAL_REDUCERS_INL
#else
#define TENON_CPU_SPATIAL_REDUCERS_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

#include "simd/channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::spatial::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

class Sum {
 public:
  static constexpr float neutral = 0;

  HWY_INLINE Sum() : sum_(hn::Zero(Floats())) {}
  HWY_INLINE void take(Vector x) { sum_ = hn::Add(sum_, x); }
  HWY_INLINE Vector by_lane() const { return sum_; }
  HWY_INLINE float total() const { return hn::ReduceSum(Floats(), sum_); }

 private:
  Vector sum_;
};

/// The maximum of anything and NaN is NaN.
class Maximum {
 public:
  static constexpr float neutral = -std::numeric_limits<float>::infinity();

  HWY_INLINE Maximum() : largest_(hn::Set(Floats(), neutral)), saw_nan_(hn::MaskFalse(Floats())) {}
  HWY_INLINE void take(Vector x) {
    largest_ = hn::Max(largest_, x);
    saw_nan_ = hn::Or(saw_nan_, hn::IsNaN(x));
  }
  HWY_INLINE Vector by_lane() const { return hn::IfThenElse(saw_nan_, hn::NaN(Floats()), largest_); }
  HWY_INLINE float total() const {
    return hn::AllFalse(Floats(), saw_nan_) ? hn::ReduceMax(Floats(), largest_)
                                            : std::numeric_limits<float>::quiet_NaN();
  }

 private:
  Vector largest_;
  hn::Mask<Floats> saw_nan_;
};

}  // namespace tenon::cpu::spatial::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
