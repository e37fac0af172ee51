#include "core/ops/registry.hpp"

namespace tenon {

void define_tensor_operators(OpRegistry& /*registry*/) {}

}  // namespace tenon
