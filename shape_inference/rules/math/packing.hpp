// Rules for the operators on bit-packed integers and on GGUF's quantized blocks.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// These two resolve `axis`, `radix`, `group_size` and `group_bits`.
void pack(Rule& rule);
void unpack(Rule& rule);
/// Resolves `block_size`.
void dequantize_packed(Rule& rule);

}  // namespace tenon::rules
