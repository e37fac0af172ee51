// Rules for operators that draw random numbers.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// RandomNormal and RandomUniform, and their forms that take the shape of an input.
void random_reals(Rule& rule);
void bernoulli(Rule& rule);
void multinomial(Rule& rule);
void dropout(Rule& rule);

}  // namespace tenon::rules
