// Rules for the two kernels under the classical models of ai.onnx.ml: a lookup table and a forest.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

void label_encoder(Rule& rule);
void forest(Rule& rule);
void squared_distances(Rule& rule);
void pairwise_coupling(Rule& rule);

}  // namespace tenon::rules
