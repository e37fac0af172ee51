// The operators that ONNX Runtime's optimiser and quantiser leave in published files.
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

void fill(kit::Registry& registry) {
  add_activations(registry);
  add_normalizations(registry);
  add_matmul_conv(registry);
  add_quantized(registry);
  add_matmul_nbits(registry);
  add_attention(registry);
  add_group_query_attention(registry);
}

constexpr tenon_plugin plugin =
    kit::plugin<fill>("ort-contrib", TENON_VERSION, "The operators of ONNX Runtime's optimiser and quantiser");

}  // namespace
}  // namespace tenon::ort_contrib

TENON_EXPORT_PLUGIN(tenon::ort_contrib::plugin)
