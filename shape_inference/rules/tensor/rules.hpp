// The shape rules of the operators that move elements and compute nothing, by the file that holds them.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

// views.cpp and reshape.cpp
void shape_of(Rule& rule);
void size_of(Rule& rule);
void identity(Rule& rule);
void flatten(Rule& rule);
void squeeze(Rule& rule);
void unsqueeze(Rule& rule);
void bit_cast(Rule& rule);
void reshape(Rule& rule);

// joining.cpp
void concat(Rule& rule);
void split(Rule& rule);

// windows.cpp
void slice(Rule& rule);
void pad(Rule& rule);
void center_crop_pad(Rule& rule);

// rearranging.cpp
void transpose(Rule& rule);
void expand(Rule& rule);
void tile(Rule& rule);
void depth_to_space(Rule& rule);
void space_to_depth(Rule& rule);
void reverse_sequence(Rule& rule);
void trilu(Rule& rule);

// indexing.cpp
void gather(Rule& rule);
void gather_elements(Rule& rule);
void gather_nd(Rule& rule);
void scatter_elements(Rule& rule);
void scatter_nd(Rule& rule);
void tensor_scatter(Rule& rule);

// generating.cpp
void constant_of_shape(Rule& rule);
void range(Rule& rule);
void one_hot(Rule& rule);
void eye_like(Rule& rule);

// selecting.cpp
void compress(Rule& rule);
void non_zero(Rule& rule);
void unique(Rule& rule);
void top_k(Rule& rule);

}  // namespace tenon::rules
