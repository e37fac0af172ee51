// Packs blocks with known lifetimes into one arena. It plans, and allocates nothing.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tenon {

/// Memory that is in use from one step through another.
struct Lifetime {
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct ArenaLayout {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
  /// The most bytes in use at any one step, below which no layout can go.
  std::size_t live_peak_bytes = 0;
};

/// Every offset is a multiple of `alignment`.
ArenaLayout lay_out_arena(std::span<const Lifetime> blocks, std::size_t alignment);

/// An arena that is spread over several allocations.
struct SplitArena {
  /// By block: the allocation that holds it, and where.
  std::vector<std::size_t> parts;
  std::vector<std::size_t> offsets;
  std::vector<std::size_t> part_bytes;
  std::size_t live_peak_bytes = 0;
};

/// No part is larger than `largest_part`, unless it holds a block that is.
SplitArena lay_out_split_arena(std::span<const Lifetime> blocks, std::size_t alignment, std::size_t largest_part);

}  // namespace tenon
