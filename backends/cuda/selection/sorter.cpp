// The launches of a sort.
#include "selection/sorter.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

void launch_tiles(const kit::Call& call, TileSortJob job, const SortKey* source, SortKey* target) {
  job.source = source;
  job.target = target;
  launch_teams(call, job, {std::max(job.tile / 2, 32), job.tile * SharedArray<SortKey>::floats_each});
}

std::int64_t padded_for_sort(std::int64_t length) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
}

}  // namespace

Sorter::Sorter(std::int64_t rows, std::int64_t length, std::int64_t wanted, ScratchParts& scratch)
    : rows_(rows),
      length_(length),
      wanted_(wanted),
      is_tournament_(length > TileSortJob::largest_tile && wanted <= TileSortJob::largest_tile / 2),
      keys_(scratch.add<SortKey>(rows * length)),
      survivors_(scratch.add<SortKey>(is_tournament_ ? rows * tile_job(length, wanted).target_length : 0)) {
  if (length > std::int64_t{1} << 31U) {
    kit::unsupported("it would sort ", length, " elements, and the kernel takes 2^31");
  }
}

TileSortJob Sorter::tile_job(std::int64_t length, std::int64_t kept) const {
  const std::int64_t tile = std::min<std::int64_t>(padded_for_sort(length), TileSortJob::largest_tile);
  const std::int64_t tiles = divide_up(length, tile);
  kept = std::min(kept, tile);
  return {.count = rows_ * tiles,
          .tiles = Divisor(tiles),
          .length = length,
          .tile = static_cast<int>(tile),
          .kept = static_cast<int>(kept),
          .target_length = length / tile * kept + std::min(length % tile, kept)};
}

Sorter::Sorted Sorter::run(const kit::Call& call) const {
  return is_tournament_ ? run_tournament(call) : sort_whole_rows(call);
}

Sorter::Sorted Sorter::run_tournament(const kit::Call& call) const {
  SortKey* source = keys(call);
  SortKey* target = survivors_.in(call);
  for (std::int64_t length = length_;; std::swap(source, target)) {
    const TileSortJob job = tile_job(length, wanted_);
    launch_tiles(call, job, source, target);
    length = job.target_length;
    if (job.tiles.size() == 1) {
      return {target, length};
    }
  }
}

Sorter::Sorted Sorter::sort_whole_rows(const kit::Call& call) const {
  SortKey* const sorted = keys(call);
  TileSortJob tiles = tile_job(length_, length_);
  launch_tiles(call, tiles, sorted, sorted);
  tiles.ends_merge = true;
  const std::int64_t pairs = padded_for_sort(length_) / 2;
  for (std::int64_t half = tiles.tile; half <= pairs; half *= 2) {
    for (std::int64_t distance = half; distance >= tiles.tile; distance /= 2) {
      const SortStep step{static_cast<std::uint32_t>(distance), distance == half};
      launch_each(call, SortStepJob{rows_ * pairs, Divisor(pairs), length_, step, sorted});
    }
    launch_tiles(call, tiles, sorted, sorted);
  }
  return {sorted, length_};
}

}  // namespace tenon::cuda
