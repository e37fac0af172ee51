// The parts of a GEMM in bfloat16 that need the processor's instructions for it: see `GemmFormat::has_bfloat16`.
#pragma once

#include <cstdint>

#include "gemm/gemm.hpp"

namespace tenon::cpu {

/// What `multiply_panels` does for a left operand of bfloat16.
void multiply_bfloat16_panels(const Gemm& gemm, const Panels& right, std::int64_t first_column);

/// Rounds a matrix, and joins each two rows into one row of pairs. A last row that is alone is paired with zeros.
/// Each pair has the size of a float, and travels as one.
void pair_rows(const float* source, std::int64_t source_stride, float* pairs, std::int64_t pair_stride,
               std::int64_t rows, std::int64_t columns);

}  // namespace tenon::cpu
