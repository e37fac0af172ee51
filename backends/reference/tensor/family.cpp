#include "families.hpp"

namespace tenon::reference {

void add_tensor_kernels(kit::Registry& /*registry*/) {}

}  // namespace tenon::reference
