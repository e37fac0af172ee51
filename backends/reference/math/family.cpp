#include "families.hpp"

namespace tenon::reference {

void add_math_kernels(kit::Registry& /*registry*/) {}

}  // namespace tenon::reference
