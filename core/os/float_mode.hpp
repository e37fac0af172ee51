// A thread's floating-point mode: the rounding direction, and the treatment of subnormal numbers.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tenon {

#ifdef __x86_64__
inline constexpr std::uint32_t flush_denormals_bits = 0x8040;  // Flush to zero, and denormals are zero.
inline std::uint32_t float_mode() {
  constexpr std::uint32_t exception_flags = 0x3F;
  return _mm_getcsr() & ~exception_flags;
}
inline void set_float_mode(std::uint32_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
inline constexpr std::uint32_t flush_denormals_bits = 1U << 24U;
inline std::uint32_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<std::uint32_t>(mode);
}
inline void set_float_mode(std::uint32_t mode) { asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{mode})); }
#else
inline constexpr std::uint32_t flush_denormals_bits = 0;
inline std::uint32_t float_mode() { return static_cast<std::uint32_t>(std::fegetround()); }
inline void set_float_mode(std::uint32_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

/// Gives the thread its mode back, whatever was done to it in the meantime.
class FloatModeScope {
 public:
  explicit FloatModeScope(bool flushes_denormals) {
    if (flushes_denormals) {
      set_float_mode(callers_ | flush_denormals_bits);
    }
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() {
    if (float_mode() != callers_) {
      set_float_mode(callers_);
    }
  }

 private:
  std::uint32_t callers_ = float_mode();
};

}  // namespace tenon
