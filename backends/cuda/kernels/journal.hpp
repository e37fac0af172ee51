// How a job saves what it overwrites in carried state, so that the host can undo a failed call. See abi/append.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/elements.hpp"

namespace tenon::cuda {

/// What `kit::Append::journal` lends.
struct Journal {
  /// Null if nothing has to be saved.
  std::byte* records = nullptr;
  std::int64_t record_bytes = 0;
  std::uint64_t stamp = 0;

  /// Saves one element of the run that starts at `first`, of floats. The thread with its first one signs the record.
  TENON_HOST_DEVICE void save(std::int64_t record, Target state, std::int64_t first, std::int64_t index) const {
    if (records == nullptr) {
      return;
    }
    auto* const header = reinterpret_cast<std::uint64_t*>(records + record * record_bytes);
    const Source old{state.data, state.dtype};
    const Target run{header + 2, state.dtype};
    if (state.dtype == DType::float32) {
      run.put(index, old.as<std::uint32_t>(first + index));
    } else {
      run.put(index, old.as<std::uint16_t>(first + index));
    }
    if (index == 0) {
      header[0] = stamp;
      header[1] = first * (state.dtype == DType::float32 ? 4 : 2);
    }
  }
};

}  // namespace tenon::cuda
