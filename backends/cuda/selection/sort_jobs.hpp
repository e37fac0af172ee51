// A bitonic sort of rows of keys. Every comparison puts the lesser key first, so a row of any length sorts as if it
// were padded with greatest keys, which never move.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/axis_rows.hpp"
#include "selection/shared_array.hpp"

namespace tenon::cuda {

/// A rank of 64 bits, and where it came from. The position decides ties, which makes the sort stable.
struct SortKey {
  std::uint32_t high;
  std::uint32_t low;
  std::uint32_t position;

  TENON_HOST_DEVICE static SortKey of(std::uint64_t rank, std::int64_t from) {
    return {static_cast<std::uint32_t>(rank >> 32U), static_cast<std::uint32_t>(rank),
            static_cast<std::uint32_t>(from)};
  }
  TENON_HOST_DEVICE std::uint64_t rank() const { return (std::uint64_t{high} << 32U) | low; }
  TENON_HOST_DEVICE bool precedes(const SortKey& other) const {
    return rank() != other.rank() ? rank() < other.rank() : position < other.position;
  }
};

/// One layer of the network. It compares pairs within blocks of twice `distance` keys.
struct SortStep {
  std::uint32_t distance;
  /// Whether a block holds two sorted halves, whose keys pair off from its ends inward.
  bool is_mirrored;

  TENON_HOST_DEVICE std::uint32_t first(std::uint32_t pair) const { return 2 * pair - (pair & (distance - 1)); }
  TENON_HOST_DEVICE std::uint32_t second(std::uint32_t pair) const {
    return first(pair) ^ (is_mirrored ? 2 * distance - 1 : distance);
  }
};

/// Runs the layers that stay within a tile of a row, in shared memory, and writes the tile's first keys.
struct TileSortJob {
  static constexpr const char* name = "the tile sort kernel";
  static constexpr int most_lanes = 1024;
  static constexpr int largest_tile = 2 * most_lanes;

  std::int64_t count;
  Divisor tiles;  ///< Of a row.
  std::int64_t length;
  int tile;  ///< A power of 2.
  int kept;  ///< From each tile.
  /// Whether it only ends a merge that began with layers that cross tiles.
  bool ends_merge;
  std::int64_t target_length;
  const SortKey* source;
  SortKey* target;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const Divisor::Split place = tiles.split(item);
    const auto size = static_cast<int>(smaller<std::int64_t>(length - place.remainder * tile, tile));
    const SharedArray<SortKey> keys{team.shared, tile};
    team.each([&](int lane) {
      for (int index = lane; index < size; index += team.lanes) {
        keys.set(index, source[place.quotient * length + place.remainder * tile + index]);
      }
    });
    for (int block = ends_merge ? tile : 2; block <= tile; block *= 2) {
      for (int distance = block / 2; distance > 0; distance /= 2) {
        const SortStep step{static_cast<std::uint32_t>(distance), !ends_merge && distance == block / 2};
        team.each([&](int lane) { order(keys, size, step.first(lane), step.second(lane)); });
      }
    }
    team.each([&](int lane) {
      for (int index = lane; index < smaller(size, kept); index += team.lanes) {
        target[place.quotient * target_length + place.remainder * kept + index] = keys[index];
      }
    });
  }

  TENON_HOST_DEVICE static void order(const SharedArray<SortKey>& keys, int size, int first, int second) {
    if (second < size && keys[second].precedes(keys[first])) {
      const SortKey greater = keys[first];
      keys.set(first, keys[second]);
      keys.set(second, greater);
    }
  }
};

/// A layer whose pairs cross tiles.
struct SortStepJob {
  static constexpr const char* name = "the merge kernel";

  std::int64_t count;
  Divisor pairs;  ///< Of a padded row.
  std::int64_t length;
  SortStep step;
  SortKey* keys;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [row, pair] = pairs.split(position);
    const std::int64_t first = row * length + step.first(pair);
    const std::int64_t second = row * length + step.second(pair);
    if (step.second(pair) < length && keys[second].precedes(keys[first])) {
      const SortKey greater = keys[first];
      keys[first] = keys[second];
      keys[second] = greater;
    }
  }
};

/// Makes the keys that sort numbers. NaN is above every number, and the two zeros are equal.
struct RankJob {
  static constexpr const char* name = "the ranking kernel";

  std::int64_t count;
  AxisRows rows;
  bool is_descending;
  Source input;
  SortKey* keys;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [row, along] = rows.length.split(position);
    const std::uint64_t rank = rank_at(rows.start(row) + along * rows.stride.size());
    keys[position] = SortKey::of(is_descending ? ~rank : rank, along);
  }

  TENON_HOST_DEVICE std::uint64_t rank_at(std::int64_t position) const {
    if (!is_floating(input.dtype)) {
      return static_cast<std::uint64_t>(input.as_integer(position)) ^ (std::uint64_t{1} << 63U);
    }
    constexpr std::uint32_t sign = 1U << 31U;
    const float value = input.as_float(position);
    const auto bits = std::bit_cast<std::uint32_t>(value);
    if (is_nan(value)) {
      return ~0U;
    }
    return value < 0 ? ~bits : bits | sign;
  }
};

}  // namespace tenon::cuda
