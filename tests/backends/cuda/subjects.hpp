// The two devices that the tests run on: the simulated one, and a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

#include "core/execute/handles.hpp"
#include "tests/backends/cuda/simulation/counts.hpp"
#include "tests/support/build_tree.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

/// The backend is the only one of its config, so no node can go elsewhere.
struct Subject {
  Subject with(const std::string& key, const std::string& value) const {
    Subject changed = *this;
    changed.config.backend_settings[name][key] = value;
    return changed;
  }

  std::string name;
  Config config;
  std::string bcq_kernels;
};

/// The search for races names its own build of the simulation.
inline Subject simulated() {
  const std::filesystem::path folder = build_tree() / "tests/backends/cuda/simulation";
  const char* named = std::getenv("TENON_SIMULATION");
  const std::string library = std::string("libtenon_") + (named != nullptr ? named : "cuda-on-host") + ".so";
  return {"cuda-on-host", config_for({folder / library}), folder / "libtenon_bcq-cuda-on-host.so"};
}

inline simulation::Counts& counts() {
  const Runtime runtime(simulated().config);
  const Backend& backend = RuntimeAccess::platform(runtime).plugins.backends().front();
  return *static_cast<simulation::Counts*>(const_cast<void*>(backend.extension(simulation::counts_extension, 1)));
}

inline int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

/// For the cases named "on a GPU", which have a run of their own. With no GPU, it ends that run as skipped.
inline Subject gpu() {
  if (gpu_count() == 0) {
    constexpr int skipped = 77;
    std::puts("skipped: there is no GPU");
    std::exit(skipped);
  }
  return {"cuda", config_for({"cuda"}), "bcq-cuda"};
}

}  // namespace tenon::testing
