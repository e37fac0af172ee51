// The pools, which work in whichever layout their image arrives.
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "layout_choice.hpp"
#include "pooling/pool_jobs.hpp"
#include "window_geometry.hpp"

namespace tenon::cuda {
namespace {

/// Takes the image as it arrives, and says how many channels are interleaved in it.
std::int64_t keep_layout(const kit::Preparation& pool) {
  const tenon_layout* layout = pool.arriving_layout(0);
  pool.want_layout(0, layout);
  if (layout == nullptr) {
    return 1;
  }
  write_channels_last(pool);
  return pool.input(0).size(1);
}

template <typename Job>
Job with_operands(Job job, const kit::Call& call) {
  job.input = source_of(call.input(0));
  job.output = target_of(call.output());
  return job;
}

kit::Refusal supports_windows(kit::Node node) {
  if (node.output(1)) {
    return "the indices of the maxima are not computed";
  }
  if (node.integers("kernel_shape").size() > window_axis_count) {
    return "windows have up to three axes";
  }
  return require_floating(node);
}

std::unique_ptr<kit::Prepared> prepare_windows(const kit::Preparation& pool) {
  WindowPoolJob job{.count = pool.output().count(), .interleaved = keep_layout(pool)};
  if (pool.is("AveragePool")) {
    job.pooling = pool.flag("count_include_pad") ? Pooling::mean_with_padding : Pooling::mean;
  }
  describe_window(pool, pool.input(0), pool.output(), job.axes);
  return kit::prepared([job](const kit::Call& call) { launch_each(call, with_operands(job, call)); });
}

std::unique_ptr<kit::Prepared> prepare_global(const kit::Preparation& pool) {
  const GlobalPoolJob job{.count = pool.output().count(),
                          .interleaved = keep_layout(pool),
                          .pixels = kit::product(pool.input(0).shape().subspan(2)),
                          .pooling = pool.is("GlobalMaxPool") ? Pooling::maximum : Pooling::mean};
  constexpr int one_warp = 32;
  const TeamSize size{job.pixels > GlobalPoolJob::most_lanes ? GlobalPoolJob::most_lanes : one_warp};
  return kit::prepared([job, size](const kit::Call& call) { launch_teams(call, with_operands(job, call), size); });
}

}  // namespace

void add_pooling_kernels(kit::Registry& registry) {
  for (const char* op : {"MaxPool", "AveragePool"}) {
    registry.kernel(on_cuda(op), {.supports = supports_windows, .prepare = prepare_windows});
  }
  for (const char* op : {"GlobalMaxPool", "GlobalAveragePool"}) {
    registry.kernel(on_cuda(op), {.supports = require_floating, .prepare = prepare_global});
  }
}

}  // namespace tenon::cuda
