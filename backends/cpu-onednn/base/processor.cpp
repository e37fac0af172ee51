// Asks the processor, or on Arm the kernel, for its features.
#include "base/processor.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tenon::cpu {
namespace {

#if HWY_ARCH_X86
/// The most that oneDNN may use. Like oneDNN, this takes a name that it does not know for no limit.
Processor isa_limit() {
  const char* const text = std::getenv("ONEDNN_MAX_CPU_ISA");
  const char* const older = std::getenv("DNNL_MAX_CPU_ISA");
  std::string name = text != nullptr ? text : older != nullptr ? older : "";
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  if (name == "SSE41" || name == "AVX" || name == "AVX2") {
    return {};
  }
  if (name == "AVX2_VNNI" || name == "AVX2_VNNI_2") {
    return {.avx_vnni = true};
  }
  if (name == "AVX512_CORE" || name == "AVX512_CORE_VNNI") {
    return {.avx512 = true, .avx512_vnni = name == "AVX512_CORE_VNNI"};
  }
  const bool lacks_amx = name == "AVX512_CORE_BF16" || name == "AVX512_CORE_FP16" || name == "AVX10_1_512" ||
                         name == "AVX10_2" || name == "AVX10_2_512";
  return {.avx512 = true, .avx512_vnni = true, .avx512_bf16 = true, .avx_vnni = true, .amx = !lacks_amx};
}

/// CPUID's leaf of extended features, for those that `__builtin_cpu_supports` does not know in every compiler.
struct ExtendedFeatures {
  explicit ExtendedFeatures(unsigned subleaf) { __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx); }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};
#endif

}  // namespace

Processor this_processor() {
#if HWY_ARCH_X86
  constexpr unsigned avx_vnni_bit = 1U << 4;
  constexpr unsigned amx_bits = 1U << 22 | 1U << 25;  // For bfloat16 and for int8.
  const Processor limit = isa_limit();
  const bool avx512 = limit.avx512 && (hwy::SupportedTargets() & HWY_AVX3) != 0;
  return {
      .is_x86 = true,
      .avx512 = avx512,
      .avx512_vnni = avx512 && limit.avx512_vnni && __builtin_cpu_supports("avx512vnni") != 0,
      .avx512_bf16 = avx512 && limit.avx512_bf16 && __builtin_cpu_supports("avx512bf16") != 0,
      .avx_vnni =
          limit.avx_vnni && __builtin_cpu_supports("avx2") != 0 && (ExtendedFeatures(1).eax & avx_vnni_bit) != 0,
      .amx = avx512 && limit.amx && (ExtendedFeatures(0).edx & amx_bits) == amx_bits,
  };
#elif HWY_ARCH_ARM_A64
  return {.arm_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, .arm_bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0};
#else
  return {};
#endif
}

}  // namespace tenon::cpu
