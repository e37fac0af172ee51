// The BCQ plugin: a private pair of operators, whose rules and kernels the core never sees.
#include "operators.hpp"

namespace tenon::bcq {
namespace {

void fill(kit::Registry& registry) {
  add_definitions(registry);
  add_fully_connected_kernel(registry);
  add_gather_kernel(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("bcq", TENON_VERSION, "Operators on binary-coded weights");

}  // namespace
}  // namespace tenon::bcq

TENON_EXPORT_PLUGIN(tenon::bcq::plugin)
