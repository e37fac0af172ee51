// SwiGLU as a custom operator in C++: swish(gate) * value, where the last axis holds gate, then value.
#include <cmath>

#include "tenon/kit/definition.hpp"

namespace kit = tenon::kit;

static void infer(const kit::Rule& rule) {
  const kit::Dim features = rule.size(0, -1);
  rule.require_equal("the lengths of gate and value", features / 2, features - (features / 2));
  kit::Shape shape = rule.shape(0);
  shape.back() = features / 2;
  rule.set_shape(0, shape);
}

static void run(const kit::Call& call) {
  const float beta = call.node().real("beta");
  const std::int64_t half = call.output().size(-1);
  call.host().parallel_for(call.output().count() / half, [&](std::int64_t row, int /*worker*/) {
    const float* gate = call.input(0).data<float>() + (2 * row * half);
    float* y = call.output().data<float>() + (row * half);
    for (std::int64_t index = 0; index < half; ++index) {
      y[index] = gate[index] / (1 + std::exp(-beta * gate[index])) * gate[half + index];
    }
  });
}

static void fill(kit::Registry& registry) {
  registry.add(
      kit::Definition("example.swiglu", "SwiGLU", "x: float32 -> y: float32").attribute("beta", 1.0F).rule(infer));
  registry.kernel({"example.swiglu", "SwiGLU"}, run);
}

static constexpr tenon_plugin plugin = kit::plugin<fill>("swiglu", "1.0", "A gated activation");
TENON_EXPORT_PLUGIN(plugin)
