// Copies images of either layout to channels-last images that hold their padding as zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenon/kit/host.hpp"
#include "windows.hpp"

namespace tenon::cpu::convolution {

class PaddedCopy {
 public:
  /// The copy has `stored_channels`, of which those that the source lacks are zeros.
  PaddedCopy(const Windows& windows, std::int64_t channels, std::int64_t stored_channels, bool channels_first)
      : source_(windows), channels_(channels), stored_channels_(stored_channels), channels_first_(channels_first) {}

  /// The same windows, as they lie on the copy.
  Windows windows() const;
  void run(kit::Host host, const float* source, float* copy) const;

 private:
  Windows source_;
  std::int64_t channels_;
  std::int64_t stored_channels_;
  bool channels_first_;
};

}  // namespace tenon::cpu::convolution
