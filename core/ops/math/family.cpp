#include "core/ops/registry.hpp"

namespace tenon {

void define_math_operators(OpRegistry& /*registry*/) {}

}  // namespace tenon
