// Copies images of either layout to NHWC images that hold their padding as zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/windows.hpp"
#include "int8/values.hpp"
#include "tenon/kit/host.hpp"

namespace tenon::cpu::convolution {

class PaddedCopy {
 public:
  PaddedCopy(const Windows& windows, std::int64_t channels, bool channels_first)
      : source_(windows), channels_(channels), channels_first_(channels_first) {}

  /// The same windows, as they lie on the copy.
  Windows windows() const;
  std::int64_t scratch_bytes(int threads) const { return threads * worker_bytes(); }
  /// Only a copy that is not float32 needs scratch memory.
  void run(kit::Host host, const float* source, Target copy, std::byte* scratch) const;

 private:
  std::int64_t row_values() const { return windows().width.input * channels_; }
  std::int64_t worker_bytes() const { return round_up<std::int64_t>(row_values() * sizeof(float), cache_line); }
  void copy_row(const float* source, std::int64_t row, float* target) const;

  Windows source_;
  std::int64_t channels_;
  bool channels_first_;
};

}  // namespace tenon::cpu::convolution
