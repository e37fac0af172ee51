// The math family: arithmetic, matmuls, reductions, quantization, signals, text and classical models.
#include "families.hpp"
#include "math/parts.hpp"

namespace tenon::reference {

void add_math_kernels(kit::Registry& registry) {
  math::add_unary(registry);
  math::add_binary(registry);
  math::add_activations(registry);
  math::add_casts(registry);
  math::add_linear_algebra(registry);
  math::add_reductions(registry);
  math::add_quantization(registry);
  math::add_packing(registry);
  math::add_gguf(registry);
  math::add_random(registry);
  math::add_signal(registry);
  math::add_text(registry);
  math::add_ngrams(registry);
  math::add_classical(registry);
}

}  // namespace tenon::reference
