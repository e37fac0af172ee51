#include "tests/hardening/fuzz/targets.hpp"

#include <map>
#include <stdexcept>
#include <string>

#include "core/files/config_text.hpp"
#include "core/files/npy.hpp"
#include "core/infer/static_inferer.hpp"
#include "core/onnx/import.hpp"

namespace tenon::testing {
namespace {

/// Low, so that whatever still takes long or much memory is a fault.
constexpr Limits limits{.nodes = 10'000, .densified_bytes = 1U << 20U};

void infer_model(std::string_view bytes) {
  static const OpRegistry registry;
  const TypedGraph typed = infer(import_onnx_bytes(bytes, registry, limits), registry, {}, {}, limits);
  input_conditions(typed);
  for (const GraphValue& value : typed.graph.values) {
    value.type.to_string();
  }
}

void read_array(std::string_view bytes) { parse_npy(bytes).clone(); }

void read_config(std::string_view bytes) { parse_config(bytes, "/folder"); }

}  // namespace

FuzzTarget fuzz_target(std::string_view name) {
  const std::map<std::string_view, FuzzTarget> targets{
      {"model", infer_model}, {"npy", read_array}, {"config", read_config}};
  if (!targets.contains(name)) {
    throw std::invalid_argument("there is no fuzz target \"" + std::string(name) + '"');
  }
  return targets.at(name);
}

}  // namespace tenon::testing
