// Plans and launches the sort of rows of keys.
#pragma once

#include "kernels/scratch_parts.hpp"
#include "selection/sort_jobs.hpp"

namespace tenon::cuda {

class Sorter {
 public:
  struct Sorted {
    const SortKey* keys;
    std::int64_t row_length;
  };

  /// Only the first `wanted` keys of each row are sure to come out. Declines rows of over 2^31 keys.
  Sorter(std::int64_t rows, std::int64_t length, std::int64_t wanted, ScratchParts& scratch);

  /// Where the caller puts the keys, row after row.
  SortKey* keys(const kit::Call& call) const { return keys_.in(call); }
  Sorted run(const kit::Call& call) const;

 private:
  /// Keeps the best of each tile, round after round, until they fit in one.
  Sorted run_tournament(const kit::Call& call) const;
  Sorted sort_whole_rows(const kit::Call& call) const;
  TileSortJob tile_job(std::int64_t length, std::int64_t kept) const;

  std::int64_t rows_;
  std::int64_t length_;
  std::int64_t wanted_;
  bool is_tournament_;
  ScratchPart<SortKey> keys_;
  ScratchPart<SortKey> survivors_;
};

}  // namespace tenon::cuda
