// Lists the kernels and passes that work on rows and elements.
#include "families.hpp"

namespace tenon::cpu {

void add_dense_kernels(kit::Registry& /*registry*/) {}

void add_dense_passes(Backend& /*backend*/) {}

}  // namespace tenon::cpu
