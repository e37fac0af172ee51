// Rules for matmuls and determinants.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// NumPy's matmul: a vector stands for one row on the left, or one column on the right.
Shape matmul_shape(Rule& rule, const Shape& left, const Shape& right);

void matmul(Rule& rule);
void gemm(Rule& rule);
void grouped_matmul(Rule& rule);
void determinant(Rule& rule);

}  // namespace tenon::rules
