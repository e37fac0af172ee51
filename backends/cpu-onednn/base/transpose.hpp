// Transposes a matrix of 32-bit elements.
#pragma once

#include <cstdint>

namespace tenon::cpu {

/// target[column][row] = source[row][column]. Strides count elements; the source may lie at any byte address.
void transpose_words(const void* source, std::int64_t source_stride, void* target, std::int64_t target_stride,
                     std::int64_t rows, std::int64_t columns);

}  // namespace tenon::cpu
