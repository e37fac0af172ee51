#include "core/ops/registry.hpp"

namespace tenon {

void define_flow_operators(OpRegistry& /*registry*/) {}

}  // namespace tenon
