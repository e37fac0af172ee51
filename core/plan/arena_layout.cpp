#include "core/plan/arena_layout.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Packing by size is quadratic, so a larger arena is packed in order of time alone.
constexpr std::size_t most_blocks_packed_by_size = 2000;
/// No machine has this much, and staying below it keeps every sum here from overflowing.
constexpr std::size_t most_bytes = std::size_t{1} << 62U;

using Blocks = std::span<const Lifetime>;

std::size_t padded_bytes(const Lifetime& block, std::size_t alignment) {
  return std::max<std::size_t>((block.bytes + alignment - 1) / alignment, 1) * alignment;
}

template <typename Key>
std::vector<std::size_t> ordered_by(Blocks blocks, const Key& key) {
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::stable_sort(order, {}, [&](std::size_t block) { return key(blocks[block]); });
  return order;
}

/// Calls `start` and `end` for each block, in the order of time.
template <typename Start, typename End>
void replay(Blocks blocks, const Start& start, const End& end) {
  const std::vector<std::size_t> endings = ordered_by(blocks, [](const Lifetime& block) { return block.last; });
  auto ending = endings.begin();
  for (const std::size_t block : ordered_by(blocks, [](const Lifetime& other) { return other.first; })) {
    for (; blocks[*ending].last < blocks[block].first; ++ending) {
      end(*ending);
    }
    start(block);
  }
}

std::size_t live_peak(Blocks blocks) {
  std::size_t live = 0;
  std::size_t peak = 0;
  replay(
      blocks, [&](std::size_t block) { peak = std::max(peak, live += blocks[block].bytes); },
      [&](std::size_t block) { live -= blocks[block].bytes; });
  return peak;
}

/// Each block in turn takes the tightest gap among those placed that live alongside it.
ArenaLayout pack_in_order(Blocks blocks, const std::vector<std::size_t>& order) {
  ArenaLayout layout{std::vector<std::size_t>(blocks.size())};
  std::vector<std::size_t> by_offset;
  for (const std::size_t block : order) {
    const Lifetime& wanted = blocks[block];
    std::size_t end = 0;
    std::size_t tightest = most_bytes;
    std::size_t& offset = layout.offsets[block];
    for (const std::size_t other : by_offset) {
      if (blocks[other].first > wanted.last || blocks[other].last < wanted.first) {
        continue;
      }
      if (const std::size_t start = layout.offsets[other]; start >= end + wanted.bytes && start - end < tightest) {
        tightest = start - end;
        offset = end;
      }
      end = std::max(end, layout.offsets[other] + blocks[other].bytes);
    }
    offset = tightest == most_bytes ? end : offset;
    layout.bytes = std::max(layout.bytes, offset + wanted.bytes);
    by_offset.insert(
        std::ranges::upper_bound(by_offset, offset, {}, [&](std::size_t other) { return layout.offsets[other]; }),
        block);
  }
  return layout;
}

/// A best-fit allocator over an address range that grows at its end.
class Gaps {
 public:
  std::size_t take(std::size_t bytes) {
    std::size_t offset = end_;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const std::size_t size = fit->first;
      offset = fit->second;
      erase(by_offset_.find(offset));
      insert(offset + bytes, size - bytes);
    } else {
      end_ += bytes;
    }
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
      bytes += next->second;
      erase(next);
    }
    if (auto previous = by_offset_.lower_bound(offset); previous != by_offset_.begin()) {
      if (--previous; previous->first + previous->second == offset) {
        offset = previous->first;
        bytes += previous->second;
        erase(previous);
      }
    }
    if (offset + bytes == end_) {
      end_ = offset;
    } else {
      insert(offset, bytes);
    }
  }

 private:
  void insert(std::size_t offset, std::size_t bytes) {
    if (bytes > 0) {
      by_offset_.emplace(offset, bytes);
      by_size_.emplace(bytes, offset);
    }
  }

  void erase(std::map<std::size_t, std::size_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t end_ = 0;
};

ArenaLayout pack_by_time(Blocks blocks) {
  ArenaLayout layout{std::vector<std::size_t>(blocks.size())};
  Gaps gaps;
  const auto start = [&](std::size_t block) {
    layout.offsets[block] = gaps.take(blocks[block].bytes);
    layout.bytes = std::max(layout.bytes, layout.offsets[block] + blocks[block].bytes);
  };
  replay(blocks, start, [&](std::size_t block) { gaps.give_back(layout.offsets[block], blocks[block].bytes); });
  return layout;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> blocks, std::size_t alignment) {
  std::vector<Lifetime> padded(blocks.begin(), blocks.end());
  std::size_t total = 0;
  for (Lifetime& block : padded) {
    if (block.bytes > most_bytes - total) {
      failed("out of memory: a tensor needs {} bytes", block.bytes);
    }
    block.bytes = padded_bytes(block, alignment);
    total = std::min(total + block.bytes, most_bytes);
  }
  const std::size_t peak = live_peak(padded);
  ArenaLayout best = pack_by_time(padded);
  const auto attempt = [&](const auto& weight) {
    if (best.bytes > peak && padded.size() <= most_blocks_packed_by_size) {
      ArenaLayout layout =
          pack_in_order(padded, ordered_by(padded, [&](const Lifetime& block) { return -weight(block); }));
      if (layout.bytes < best.bytes) {
        best = std::move(layout);
      }
    }
  };
  attempt([](const Lifetime& block) { return static_cast<double>(block.bytes); });
  attempt([](const Lifetime& block) {
    return static_cast<double>(block.bytes) * static_cast<double>(block.last - block.first + 1);
  });
  best.live_peak_bytes = peak;
  return best;
}

/// Each part keeps the blocks at the bottom of a layout, and those that reach too high are laid out again.
SplitArena lay_out_split_arena(std::span<const Lifetime> blocks, std::size_t alignment, std::size_t largest_part) {
  SplitArena arena{std::vector<std::size_t>(blocks.size()), std::vector<std::size_t>(blocks.size())};
  std::vector<Lifetime> left(blocks.begin(), blocks.end());
  std::vector<std::size_t> numbers(blocks.size());
  std::iota(numbers.begin(), numbers.end(), std::size_t{0});
  while (!left.empty()) {
    const ArenaLayout layout = lay_out_arena(left, alignment);
    arena.live_peak_bytes = std::max(arena.live_peak_bytes, layout.live_peak_bytes);
    std::size_t bytes = 0;
    std::size_t left_count = 0;
    for (std::size_t index = 0; index < left.size(); ++index) {
      const std::size_t end = layout.offsets[index] + padded_bytes(left[index], alignment);
      if (end <= largest_part || layout.offsets[index] == 0) {
        arena.parts[numbers[index]] = arena.part_bytes.size();
        arena.offsets[numbers[index]] = layout.offsets[index];
        bytes = std::max(bytes, end);
      } else {
        left[left_count] = left[index];
        numbers[left_count++] = numbers[index];
      }
    }
    left.resize(left_count);
    arena.part_bytes.push_back(bytes);
  }
  return arena;
}

}  // namespace tenon
