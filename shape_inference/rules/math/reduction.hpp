// Rules for operators that fold along axes.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// Resolves `axes`.
void reduce(Rule& rule);

// The same, with contents.
void reduce_sum(Rule& rule);
void reduce_product(Rule& rule);
void reduce_min(Rule& rule);
void reduce_max(Rule& rule);

/// ArgMax and ArgMin. Resolves `axis`.
void arg_extreme(Rule& rule);
/// CumSum and CumProd. Resolves `axis`.
void cumulative(Rule& rule);

}  // namespace tenon::rules
