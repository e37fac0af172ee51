// FOO: a simulated accelerator that shows everything a vendor's backend can do.
#include "backend.hpp"
#include "tenon/kit/compiler.hpp"

namespace foo {
namespace {

bool permits_half_precision(kit::Settings settings) {
  const std::string precision = settings.text("precision").value_or("float32");
  if (precision != "float32" && precision != "float16") {
    kit::invalid("precision must be float32 or float16, got ", precision);
  }
  return precision == "float16";
}

void fill(kit::Registry& registry) {
  registry.backend<Backend>("foo");
  define_super_operators(registry);
  add_kernels(registry);
  add_cache_kernels(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("foo", "1.0", "A simulation of a vendor's accelerator");

}  // namespace

Backend::Backend(kit::Host host, kit::Settings settings)
    : device_count(settings.flag("attached", true) || kit::is_ahead_of_time(host) ? 2 : 0),
      latency(settings.number("latency_us", 0)),
      in_half_precision(permits_half_precision(settings)),
      chip(settings.number("chip", 1)),
      has_compiler(settings.flag("compiler", true)),
      on_chip_bytes(settings.number("on_chip_bytes", std::int64_t{64} << 20U)) {
  add_device_extensions(*this);
  add_extension(FOO_COUNTERS_EXTENSION, FOO_COUNTERS_VERSION, &counters_);
  add_pass("int8", fuse_quantized_convs);
  add_pass("super", rewrite_to_super_operators);
  if (settings.flag("regions", false)) {
    add_pass("regions", [this](const kit::Graph& graph) { claim_regions(graph, *this); });
  }
  add_pass("conv-relu", [this](const kit::Graph& graph) { fuse_conv_relu(graph, *this); });
}

}  // namespace foo

TENON_EXPORT_PLUGIN(foo::plugin)
