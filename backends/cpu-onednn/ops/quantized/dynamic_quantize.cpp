// DynamicQuantizeLinear.
#include "int8/dynamic.hpp"
#include "layouts/channels_last.hpp"
#include "ops/quantized/kernels.hpp"

namespace tenon::cpu {

void add_dynamic_quantize_kernel(kit::Registry& registry) {
  const auto supports = [](kit::Node node) {
    return node.output(0) && node.output(1) && node.output(2) ? kit::Refusal() : "needs all three outputs";
  };
  const auto prepare = [](const kit::Preparation& node) {
    if (arrives_channels_last(node, 0)) {
      want_channels_last(node, 0);
      make_channels_last(node);
    }
    ScratchPlan scratch;
    const DynamicQuantizer quantizer(node.host(), scratch);
    scratch.request(node);
    return kit::prepared([quantizer](const kit::Call& call) {
      const Source integers =
          quantizer.run(call, call.input(0).data<float>(), call.output(0).data(), call.input(0).count());
      *call.output(1).data<float>() = integers.quantization.scale;
      *call.output(2).data<std::uint8_t>() = static_cast<std::uint8_t>(integers.quantization.zero_point);
    });
  };
  registry.kernel({"", "DynamicQuantizeLinear", 2}, {.supports = supports, .prepare = prepare});
}

}  // namespace tenon::cpu
