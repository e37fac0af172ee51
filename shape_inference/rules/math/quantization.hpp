// Rules for linear quantization and for quantized matmuls.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// Resolves `axis` and `precision`.
void quantize(Rule& rule);
/// Resolves `axis`.
void dequantize(Rule& rule);
void dynamic_quantize(Rule& rule);
void integer_matmul(Rule& rule);
void quantized_matmul(Rule& rule);

}  // namespace tenon::rules
