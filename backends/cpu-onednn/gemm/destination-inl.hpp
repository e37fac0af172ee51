// The part of an epilogue that runs in registers, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_DESTINATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_DESTINATION_INL
#undef TENON_CPU_DESTINATION_INL
#else
#define TENON_CPU_DESTINATION_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "gemm/epilogue.hpp"
#include "simd/channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::channel_vectors {

/// Keeps NaN, as Relu and Clip must.
HWY_INLINE Vector clamp(Vector x, Clamp bounds) {
  const Vector lowest = hn::Set(Floats(), bounds.lowest);
  const Vector highest = hn::Set(Floats(), bounds.highest);
#if HWY_ARCH_X86
  return hn::Min(highest, hn::Max(lowest, x));  // These instructions answer NaN with their second operand.
#else
  const Vector raised = hn::IfThenElse(hn::Lt(x, lowest), lowest, x);
  return hn::IfThenElse(hn::Gt(raised, highest), highest, raised);
#endif
}

/// Where finished sums go. It copies what it needs, since the compiler must assume that stores change an Epilogue.
class Destination {
 public:
  HWY_INLINE Destination(float* output, const float* addend, const std::optional<Clamp>& bounds)
      : output_(output), addend_(addend), clamps_(bounds.has_value()), bounds_(bounds.value_or(Clamp())) {}
  HWY_INLINE Destination(float* output, const float* addend, const Epilogue& epilogue)
      : Destination(output, epilogue.early(addend), epilogue.clamp) {}

  template <bool Whole = true>
  HWY_INLINE void put(Vector sums, std::int64_t offset, std::int64_t count = lanes) const {
    if (addend_ != nullptr) {
      sums = hn::Add(sums, load<Whole>(addend_ + offset, count));
    }
    store<Whole>(clamps_ ? clamp(sums, bounds_) : sums, output_ + offset, count);
  }

 private:
  float* output_;
  const float* addend_;
  bool clamps_;
  Clamp bounds_;
};

}  // namespace tenon::cpu::HWY_NAMESPACE::channel_vectors
HWY_AFTER_NAMESPACE();

#endif
