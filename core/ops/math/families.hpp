// The parts of the math family, each in the file of its name.
#pragma once

#include "core/ops/registry.hpp"

namespace tenon::math {

void define_arithmetic(OpRegistry& registry);
void define_activations(OpRegistry& registry);
void define_casts(OpRegistry& registry);
void define_linear_algebra(OpRegistry& registry);
void define_einsum(OpRegistry& registry);
void define_reductions(OpRegistry& registry);
void define_quantization(OpRegistry& registry);
void define_random(OpRegistry& registry);
void define_signal(OpRegistry& registry);
void define_text(OpRegistry& registry);
void define_optimizers(OpRegistry& registry);
void define_ml_labels(OpRegistry& registry);
void define_ml_features(OpRegistry& registry);
void define_ml_linear_models(OpRegistry& registry);
void define_ml_support_vectors(OpRegistry& registry);
void define_ml_trees(OpRegistry& registry);

}  // namespace tenon::math
