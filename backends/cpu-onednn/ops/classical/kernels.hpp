// The kernels under classical models: trees, support vector machines, and tables of labels and words.
#pragma once

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

void add_forest_kernel(kit::Registry& registry);
/// SquaredDistances and PairwiseCoupling.
void add_support_vector_kernels(kit::Registry& registry);
/// LabelEncoder and StringNormalizer.
void add_label_kernels(kit::Registry& registry);
void add_ngram_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
