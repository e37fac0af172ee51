// Dynamic quantization: the scale and the zero point follow from the range of the values themselves.
#pragma once

#include <cstdint>

#include "base/scratch.hpp"
#include "int8/values.hpp"
#include "simd/row_loops.hpp"

namespace tenon::cpu {

/// Writes the uint8 that DynamicQuantizeLinear gives, on this thread.
Source quantize_dynamically(const float* values, std::byte* integers, std::int64_t count);

/// The same on the thread pool.
class DynamicQuantizer {
 public:
  DynamicQuantizer() = default;
  DynamicQuantizer(kit::Host host, ScratchPlan& scratch) : ranges_(scratch.add<Extremes>(1, host.thread_count())) {}

  Source run(const kit::Call& call, const float* values, std::byte* integers, std::int64_t count) const;

 private:
  ScratchArray<Extremes> ranges_;
};

}  // namespace tenon::cpu
