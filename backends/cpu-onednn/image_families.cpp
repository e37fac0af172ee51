// Lists the kernels and passes that work on images.
#include "families.hpp"

namespace tenon::cpu {

void add_image_kernels(kit::Registry& /*registry*/) {}

void add_image_passes(Backend& /*backend*/) {}

}  // namespace tenon::cpu
