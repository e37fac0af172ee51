// The processor's instructions for multiplying matrices.
#pragma once

namespace tenon::cpu {

struct Processor {
  bool is_x86 = false;
  bool avx512 = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool avx_vnni = false;
  bool amx = false;
  bool arm_dot = false;
  bool arm_bf16 = false;
};

/// What this one has, less what ONEDNN_MAX_CPU_ISA rules out, and less AVX-512 if Highway's dispatch leaves that out.
/// It does not load oneDNN.
Processor this_processor();

}  // namespace tenon::cpu
