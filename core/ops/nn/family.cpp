#include "core/ops/registry.hpp"

namespace tenon {

void define_nn_operators(OpRegistry& /*registry*/) {}

}  // namespace tenon
