// Lists the backend's own kernels and passes.
#include "kernels/own_kernels.hpp"

namespace tenon::cuda {

void add_own_kernels(kit::Registry& /*registry*/) {}
void add_own_early_passes(Backend& /*backend*/) {}
void add_own_passes(Backend& /*backend*/) {}

}  // namespace tenon::cuda
