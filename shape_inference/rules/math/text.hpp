// Rules for operators on strings.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

void string_split(Rule& rule);
void string_normalizer(Rule& rule);
void tf_idf(Rule& rule);

}  // namespace tenon::rules
