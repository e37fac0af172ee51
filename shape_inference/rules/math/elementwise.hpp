// Rules for operators that make each element from the matching elements of their inputs.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// Any number of inputs that broadcast together.
void elementwise(Rule& rule);

// The same, for the operators that shape arithmetic uses: these carry contents too.
void add(Rule& rule);
void subtract(Rule& rule);
void multiply(Rule& rule);
void divide(Rule& rule);
void mod(Rule& rule);
void power(Rule& rule);
void negate(Rule& rule);
void absolute(Rule& rule);
void sign(Rule& rule);
void relu(Rule& rule);
void minimum(Rule& rule);
void maximum(Rule& rule);
void equals(Rule& rule);
void less(Rule& rule);
void less_or_equal(Rule& rule);
void greater(Rule& rule);
void greater_or_equal(Rule& rule);
void differs(Rule& rule);
void logical_not(Rule& rule);
void where(Rule& rule);
void clip(Rule& rule);
void cast(Rule& rule);

/// SwiGLU and GeGLU, whose inputs do not broadcast.
void gated_activation(Rule& rule);
void prelu(Rule& rule);

}  // namespace tenon::rules
