// Copies images of either layout to NHWC images that hold their padding as zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/windows.hpp"
#include "tenon/kit/host.hpp"

namespace tenon::cpu::convolution {

class PaddedCopy {
 public:
  PaddedCopy(const Windows& windows, std::int64_t channels, bool channels_first)
      : source_(windows), channels_(channels), channels_first_(channels_first) {}

  /// The same windows, as they lie on the copy.
  Windows windows() const;
  void run(kit::Host host, const float* source, float* copy) const;

 private:
  Windows source_;
  std::int64_t channels_;
  bool channels_first_;
};

}  // namespace tenon::cpu::convolution
