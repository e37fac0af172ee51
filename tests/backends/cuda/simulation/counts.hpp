// What the simulated device has been asked to do, which the backend `cuda-on-host` offers as an extension.
#pragma once

#include <cstdint>

namespace tenon::simulation {

inline constexpr const char* counts_extension = "simulation.counts";

/// Since the process began.
struct Counts {
  /// The times that the host blocked on work which had not been done.
  std::int64_t waits = 0;
  /// Kernels and library calls that were queued one by one, outside a capture.
  std::int64_t launches = 0;
  std::int64_t captures = 0;
  std::int64_t replays = 0;
  std::int64_t convolution_heuristics = 0;
  /// The bytes of device memory that are in use now.
  std::int64_t bytes = 0;
  /// A test sets these to have cudaSetDevice fail, or cudaStreamSynchronize once the work is done.
  bool refuses_entry = false;
  bool fails_waits = false;
  /// And these to have every capture be spoilt by its first launch, or fail at its end.
  bool spoils_captures = false;
  bool fails_captures = false;
  /// While another library captures in global mode, a thread in that mode may neither wait nor allocate.
  bool is_another_capturing = false;
};

}  // namespace tenon::simulation
