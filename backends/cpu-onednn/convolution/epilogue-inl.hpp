// The part of an epilogue that runs in registers, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_CONVOLUTION_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_CONVOLUTION_EPILOGUE_INL
#undef TENON_CPU_CONVOLUTION_EPILOGUE_INL
#else
#define TENON_CPU_CONVOLUTION_EPILOGUE_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "channel_vectors-inl.hpp"
#include "convolution/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

/// Keeps NaN, as Relu and Clip must.
HWY_INLINE Vector clamp(Vector x, Vector lowest, Vector highest) {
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
  HWY_INLINE Destination(float* output, const float* addend, const Epilogue& epilogue)
      : output_(output),
        addend_(epilogue.early(addend)),
        clamps_(epilogue.clamps),
        lowest_(epilogue.lowest),
        highest_(epilogue.highest) {}

  template <bool Whole = true>
  HWY_INLINE void put(Vector sums, std::int64_t offset, std::int64_t count = lanes) const {
    if (addend_ != nullptr) {
      sums = hn::Add(sums, load<Whole>(addend_ + offset, count));
    }
    if (clamps_) {
      sums = clamp(sums, hn::Set(Floats(), lowest_), hn::Set(Floats(), highest_));
    }
    store<Whole>(sums, output_ + offset, count);
  }

 private:
  float* output_;
  const float* addend_;
  bool clamps_;
  float lowest_;
  float highest_;
};

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
