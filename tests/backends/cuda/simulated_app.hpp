// A test's own way into the simulated device.
#pragma once

#include <dlfcn.h>

#include "tests/backends/cuda/simulation/app_calls.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing {

inline const simulation::AppCalls& simulated_app() {
  void* plugin = dlopen(simulated().config.backends.front().c_str(), RTLD_NOW);
  tenon_handshake handshake{};
  reinterpret_cast<decltype(&tenon_plugin_entry)>(dlsym(plugin, "tenon_plugin_entry"))(&handshake, nullptr);
  return *reinterpret_cast<const simulation::AppCalls*>(handshake.plugin);
}

}  // namespace tenon::testing
