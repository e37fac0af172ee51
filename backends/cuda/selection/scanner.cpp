// CumSum and CumProd, and the choice of a job for a scan.
#include "selection/scanner.hpp"

#include <algorithm>

#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/number_types.hpp"

namespace tenon::cuda {
namespace {

/// Each team adds up the totals of the chunks before its own, so there are no more than this in a row.
constexpr std::int64_t most_scan_chunks = 1024;
constexpr std::int64_t least_scan_chunk = 2048;

bool suits_serial_scan(const AxisRows& rows) {
  constexpr std::int64_t warp = 32;
  constexpr std::int64_t rows_that_fill_a_device = 16384;
  return rows.length.size() <= warp || (rows.stride.size() >= warp && rows.count >= rows_that_fill_a_device);
}

std::unique_ptr<kit::Prepared> prepare_cumulation(const kit::Preparation& node) {
  node.skip_input(1);
  node.allow_in_place(0, 0);
  ScratchParts scratch;
  const Scanner scanner({.kind = node.is("CumSum") ? Scan::Kind::sum : Scan::Kind::product,
                         .rows = AxisRows(node.output().shape(), node.integer("axis")),
                         .is_exclusive = node.flag("exclusive"),
                         .is_reversed = node.flag("reverse")},
                        scratch);
  scratch.request(node);
  return kit::prepared(
      [scanner](const kit::Call& call) { scanner.run(call, source_of(call.input(0)), target_of(call.output())); });
}

}  // namespace

Scanner::Scanner(const Scan& scan, ScratchParts& scratch)
    : scan_(scan),
      chunk_length_(std::max(divide_up(scan.rows.length.size(), most_scan_chunks), least_scan_chunk)),
      chunks_(divide_up(scan.rows.length.size(), chunk_length_)),
      totals_(scratch.add<std::int64_t>(suits_serial_scan(scan.rows) ? 0 : scan.rows.count * chunks_)) {}

void Scanner::run(const kit::Call& call, Source input, Target result) const {
  Scan scan = scan_;
  scan.input = input;
  scan.result = result;
  if (suits_serial_scan(scan.rows)) {
    return launch_each(call, SerialScanJob{scan.rows.count, scan});
  }
  const auto lanes =
      static_cast<int>(std::min<std::int64_t>(round_up(scan.rows.length.size(), 32), ChunkScanJob::most_lanes));
  for (const bool only_totals : {true, false}) {
    if (chunks_ > 1 || !only_totals) {
      const ChunkScanJob job{scan.rows.count * chunks_, scan, Divisor(chunks_), chunk_length_, only_totals,
                             totals_.in(call)};
      launch_teams(call, job, {lanes, lanes * ChunkScanJob::floats_per_lane});
    }
  }
}

void add_scan_kernels(kit::Registry& registry) {
  for (const char* op : {"CumSum", "CumProd"}) {
    registry.kernel(on_cuda(op), {.supports = require_number, .prepare = prepare_cumulation});
  }
}

}  // namespace tenon::cuda
