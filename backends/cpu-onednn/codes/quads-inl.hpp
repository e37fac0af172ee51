// How each kind of processor multiplies quads of bytes, compiled once per target: include it after highway.h.
#if defined(TENON_CPU_QUADS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_QUADS_INL
#undef TENON_CPU_QUADS_INL
#else
#define TENON_CPU_QUADS_INL
#endif

#include <hwy/highway.h>

#include "codes/panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::quad_products {

// Highway has VNNI only in a target that leaves out Cascade Lake, and for which every kernel would be compiled again.
// So the AVX-512 target spells the one instruction out, and asks the processor whether it has it.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
inline constexpr Quads compiled = Quads::exact;
inline Quads available() { return __builtin_cpu_supports("avx512vnni") ? compiled : Quads::absent; }
#else
inline constexpr Quads compiled = HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2 ? Quads::saturating : Quads::absent;
inline Quads available() { return compiled; }
#endif

#if HWY_ARCH_X86
/// For `Quads::exact`: adds to each int32 the products of four uint8 inputs and four int8 weights. The vectors may
/// have any type of lane.
template <typename Vector>
HWY_INLINE void add_exactly(Vector& sums, Vector inputs, Vector weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
}
#else
template <typename Vector>
void add_exactly(Vector& sums, Vector inputs, Vector weights);
#endif

}  // namespace tenon::cpu::HWY_NAMESPACE::quad_products
HWY_AFTER_NAMESPACE();

#endif
