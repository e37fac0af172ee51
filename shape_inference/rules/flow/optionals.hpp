// The rules of the operators on optional values.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

void optional(Rule& rule);
void optional_has_element(Rule& rule);
void optional_get_element(Rule& rule);

}  // namespace tenon::rules
