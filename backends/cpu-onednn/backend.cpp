// Starts the backend.
#include "backend.hpp"

#include "families.hpp"

namespace tenon::cpu {

Backend::Backend(kit::Host /*host*/, const kit::Settings& settings) : winograd_(settings.flag("winograd", true)) {
  // Convolutions claim their activations and sums before those can join a chain of element-wise operators.
  add_image_passes(*this);
  add_dense_passes(*this);
}

}  // namespace tenon::cpu
