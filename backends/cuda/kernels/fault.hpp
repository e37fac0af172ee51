// How a kernel reports bad data without making the host wait: it leaves a note that the next wait finds.
#pragma once

#include <atomic>
#include <cstdint>

#include "kernels/elements.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cuda {

/// One per stream, in memory that both the device and the host address. It starts as zeros.
struct Fault {
  enum Kind : int {
    none,
    index_out_of_range,
    division_by_zero,
    sequence_length,
    region,
    overlap_threshold,
    key_count,
    query_count,
    last_position
  };

  int kind;
  std::int64_t value;
  std::int64_t size;

  /// The first fault is kept.
  TENON_HOST_DEVICE void raise(Kind found, std::int64_t bad_value, std::int64_t bound = 0) {
#ifdef __CUDA_ARCH__
    const bool is_first = atomicCAS(&kind, none, found) == none;
#else
    int expected = none;
    const bool is_first = std::atomic_ref(kind).compare_exchange_strong(expected, found);
#endif
    if (is_first) {
      value = bad_value;
      size = bound;
    }
  }

  /// Throws a fault that was raised.
  void report() const {
    if (kind == index_out_of_range) {
      kit::invalid("index ", value, " is out of range for size ", size);
    }
    if (kind == key_count) {
      kit::invalid("nonpad_kv_seqlen ", value, " is out of range for ", size, " keys");
    }
    if (kind == query_count) {
      kit::invalid("query_seqlens must be from 0 to ", size, ", got ", value);
    }
    if (kind == last_position) {
      kit::invalid("seqlens_k ", value, " is out of range: these caches and new tokens allow -1 to ", size);
    }
    if (kind == division_by_zero) {
      kit::invalid("integer division of ", value, " by zero");
    }
    if (kind == sequence_length) {
      kit::invalid("sequence_lens must be from 0 to ", size, ", got ", value);
    }
    if (kind == region) {
      kit::invalid("region ", value,
                   " must have finite corners within 2^40 of the image, and at most 2^24 samples in a bin");
    }
    if (kind == overlap_threshold) {
      kit::invalid("iou_threshold must be from 0 to 1");
    }
  }
};

/// The device's address for the fault of the call's stream. It stays the same while the stream lives.
Fault* fault_of(const kit::Call& call);

}  // namespace tenon::cuda
