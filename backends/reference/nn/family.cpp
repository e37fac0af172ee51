#include "families.hpp"

namespace tenon::reference {

void add_nn_kernels(kit::Registry& /*registry*/) {}

}  // namespace tenon::reference
