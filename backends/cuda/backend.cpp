// Reads the backend's settings, and finds its devices.
#include "backend.hpp"

#include "kernels/own_kernels.hpp"
#include "tenon/kit/compiler.hpp"

namespace tenon::cuda {

Backend::Backend(kit::Host host, kit::Settings /*settings*/)
    : is_ahead_of_time(kit::is_ahead_of_time(host)), precision(Precision::float32) {
  if (!is_ahead_of_time) {
    int count = 0;
    check(cudaGetDeviceCount(&count), "no CUDA device can be used");
  }
  add_own_early_passes(*this);
  add_own_passes(*this);
}

Backend::~Backend() = default;

}  // namespace tenon::cuda
