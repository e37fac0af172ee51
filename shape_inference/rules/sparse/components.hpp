// The rules of the operators on the components of sparse arrays.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

void to_csr(Rule& rule);
void to_row_sparse(Rule& rule);
void sum_rows(Rule& rule);
void align(Rule& rule);
void csr_coordinates(Rule& rule);
void csr_transpose(Rule& rule);
void csr_matmul(Rule& rule);

}  // namespace tenon::rules
