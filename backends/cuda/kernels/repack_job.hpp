// The job that puts floating-point operands in the form that a library takes, and takes its results out of that form.
// In one pass it changes their strides and their type, and pads them with zeros or crops them.
#pragma once

#include <cstdint>

#include "kernels/packets.hpp"

namespace tenon::cuda {

/// One operand's share of the job. Places are the target's, and a thread takes a packet along the last axis.
struct Repack {
  static constexpr int axis_count = 5;
  static constexpr int row_axis = axis_count - 2;
  static constexpr int last_axis = axis_count - 1;

  struct Axis {
    Divisor size;  ///< In packets, for the last axis.
    /// The places that the source fills.
    std::int64_t begin;
    std::int64_t end;
    std::int64_t source_stride;
    std::int64_t target_stride;
  };

  std::int64_t count;
  std::int64_t columns;
  Axis axes[axis_count];
  std::int64_t source_offset;
  std::int64_t target_offset;
  Source source;
  Target target;
  /// If they are there, the rows of each sample end at its integer plus `more_rows`.
  Source row_counts;
  int more_rows;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const Axis& last = axes[last_axis];
    Divisor::Split split = last.size.split(position);
    const std::int64_t column = split.remainder * packet_size;
    std::int64_t from = source_offset + column * last.source_stride;
    std::int64_t to = target_offset + column * last.target_stride;
    bool is_filled = column < last.end;
    std::int64_t row = 0;
    for (int index = row_axis; index >= 0; --index) {
      const Axis& axis = axes[index];
      split = axis.size.split(split.quotient);
      row = index == row_axis ? split.remainder : row;
      is_filled = is_filled && split.remainder >= axis.begin && split.remainder < axis.end;
      from += (split.remainder - axis.begin) * axis.source_stride;
      to += split.remainder * axis.target_stride;
    }
    if (is_filled && row_counts.data != nullptr) {
      is_filled = row - more_rows < row_counts.as_integer(split.remainder);
    }
    const Packet packet =
        is_filled ? load_packet(source, from, packet_length(column, last.end), last.source_stride) : Packet{};
    store_packet(target, to, packet, packet_length(column, columns), last.target_stride);
  }
};

struct RepackJob {
  static constexpr const char* name = "the repacking kernel";
  static constexpr int most_parts = 3;

  std::int64_t count = 0;  ///< The sum of the parts' counts.
  int part_count = 0;
  Repack parts[most_parts]{};

  Repack& add(const Repack& part, Source source, Target target) {
    Repack& added = parts[part_count++] = part;
    added.source = source;
    added.target = target;
    count += part.count;
    return added;
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const Repack* part = parts;
    for (; position >= part->count; ++part) {
      position -= part->count;
    }
    (*part)(position);
  }
};

}  // namespace tenon::cuda
