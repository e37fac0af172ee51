// The math family: arithmetic, matmuls, reductions, quantization, signals, text and classical models.
#include "core/ops/math/families.hpp"

namespace tenon {

void define_math_operators(OpRegistry& registry) {
  math::define_arithmetic(registry);
  math::define_activations(registry);
  math::define_casts(registry);
  math::define_linear_algebra(registry);
  math::define_einsum(registry);
  math::define_reductions(registry);
  math::define_quantization(registry);
  math::define_random(registry);
  math::define_signal(registry);
  math::define_text(registry);
  math::define_optimizers(registry);
  math::define_ml_labels(registry);
  math::define_ml_features(registry);
  math::define_ml_linear_models(registry);
  math::define_ml_support_vectors(registry);
  math::define_ml_trees(registry);
}

}  // namespace tenon
