// Plans and launches a scan.
#pragma once

#include "kernels/scratch_parts.hpp"
#include "selection/scan_jobs.hpp"

namespace tenon::cuda {

class Scanner {
 public:
  Scanner(const Scan& scan, ScratchParts& scratch);

  /// The rows are not empty. The result may be the input.
  void run(const kit::Call& call, Source input, Target result) const;

 private:
  Scan scan_;
  std::int64_t chunk_length_;
  std::int64_t chunks_;
  ScratchPart<std::int64_t> totals_;
};

}  // namespace tenon::cuda
