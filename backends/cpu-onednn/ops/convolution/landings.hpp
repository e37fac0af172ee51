// Which inputs land on each output of a transposed convolution along one axis, and through which taps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/windows.hpp"

namespace tenon::cpu::convolution {

/// The taps that can reach an output depend only on its remainder by the stride, so they are listed once for each.
class Landings {
 public:
  /// An output's place among the inputs, which moves on without a division.
  struct Cursor {
    std::int64_t position;  ///< The last input whose window starts at or before the output.
    std::int64_t phase;     ///< How far before.
  };

  /// A pair of an input position and a tap is given as the offset `position * position_step + tap * tap_step`.
  Landings(const Axis& axis, std::int64_t position_step, std::int64_t tap_step)
      : axis_(axis), position_step_(position_step), tap_step_(tap_step) {
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
      const auto phase = static_cast<std::size_t>(tap * axis.dilation % axis.stride);
      phases_.resize(std::max(phases_.size(), phase + 1));
      phases_[phase].push_back({tap * axis.dilation / axis.stride, tap * tap_step});
    }
  }

  /// The same for the axis outside this one.
  Landings next(const Axis& outer) const { return {outer, position_step_ * axis_.input, tap_step_ * axis_.kernel}; }

  Cursor at(std::int64_t output) const {
    return {(output + axis_.pad_begin) / axis_.stride, (output + axis_.pad_begin) % axis_.stride};
  }
  Cursor after(Cursor cursor) const {
    return cursor.phase + 1 < axis_.stride ? Cursor{cursor.position, cursor.phase + 1} : Cursor{cursor.position + 1, 0};
  }

  /// Writes the offsets that land on the output, of which there are at most as many as taps.
  std::span<const std::int64_t> list(Cursor cursor, std::int64_t* offsets) const {
    std::size_t count = 0;
    if (cursor.phase < std::ssize(phases_)) {
      for (const Tap& tap : phases_[cursor.phase]) {
        if (const std::int64_t position = cursor.position - tap.back; axis_.holds(position)) {
          offsets[count++] = position * position_step_ + tap.offset;
        }
      }
    }
    return {offsets, count};
  }

 private:
  struct Tap {
    std::int64_t back;  ///< How many inputs before the cursor's.
    std::int64_t offset;
  };

  Axis axis_;
  std::int64_t position_step_;
  std::int64_t tap_step_;
  std::vector<std::vector<Tap>> phases_;
};

}  // namespace tenon::cpu::convolution
