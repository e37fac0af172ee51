// Turns pairs of views into boxes of the widest units that their strides allow, or into tiles.
#include "kernels/copies.hpp"

#include <algorithm>
#include <optional>

#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

/// The axes are in the target's order. Nothing unless each side has a contiguous axis of its own that is worth a tile.
std::optional<TransposeJob> plan_transpose(const kit::StridedView& from, const kit::StridedView& to, int width) {
  constexpr int tile = TransposeJob::tile;
  std::vector<kit::StridedAxis<2>> axes(to.shape.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {to.shape[axis], {from.strides[axis], to.strides[axis]}};
  }
  axes.resize(kit::collapse_contiguous_dims<2>(axes));
  const auto across = std::ranges::find(axes, 1, [](const kit::StridedAxis<2>& axis) { return axis.strides[0]; });
  if (width > 4 || across == axes.end() || across == axes.end() - 1 || axes.back().strides[1] != 1 ||
      axes.back().strides[0] == 0 || std::min(across->size, axes.back().size) < tile / 2) {
    return std::nullopt;
  }
  TransposeJob job{.width = width,
                   .rows = axes.back().size,
                   .columns = across->size,
                   .source_row_stride = axes.back().strides[0],
                   .target_column_stride = across->strides[1],
                   .tiles_down = Divisor(divide_up(axes.back().size, tile)),
                   .tiles_across = Divisor(divide_up(across->size, tile))};
  axes.erase(across);
  axes.pop_back();
  kit::StridedView stacks[2];
  for (const kit::StridedAxis<2>& axis : axes) {
    for (std::size_t side = 0; side < 2; ++side) {
      stacks[side].shape.push_back(axis.size);
      stacks[side].strides.push_back(axis.strides[side]);
    }
  }
  job.source_matrix = indexer_of(stacks[0]);
  job.target_matrix = indexer_of(stacks[1]);
  job.count = kit::product(stacks[0].shape) * job.tiles_down.size() * job.tiles_across.size();
  return job;
}

}  // namespace

int widest_unit(const Integers& byte_counts) {
  std::int64_t bits = sizeof(WidestUnit);
  for (const std::int64_t bytes : byte_counts) {
    bits |= bytes;
  }
  return static_cast<int>(bits & -bits);
}

kit::Refusal refuse_unmovable(kit::Node node) {
  for (std::size_t index = 0; index < node.output_count(); ++index) {
    const kit::Tensor output = node.output(index);
    if (output && (output.dtype() == DType::string || bits_of(output.dtype()) < 8)) {
      return kit::message("cannot move ", output.dtype());
    }
  }
  return {};
}

void Copies::add(DType dtype, std::size_t input, const kit::StridedView& from, std::size_t output,
                 const kit::StridedView& to) {
  if (kit::product(to.shape) == 0) {
    return;
  }
  // Neighbouring threads write neighbouring bytes.
  Integers order = storage_order(to.shape.size(), nullptr);
  std::erase_if(order, [&](std::int64_t axis) { return to.shape[axis] == 1; });
  std::ranges::sort(order, [&](std::int64_t x, std::int64_t y) { return to.strides[x] > to.strides[y]; });
  const int width = width_of(dtype);
  if (const std::optional<TransposeJob> job = plan_transpose(from.permuted(order), to.permuted(order), width)) {
    transposes_.push_back({input, output, from.offset * width, to.offset * width, *job});
    return;
  }
  std::int64_t run = 1;
  for (; !order.empty() && from.strides[order.back()] == run && to.strides[order.back()] == run; order.pop_back()) {
    run *= to.shape[order.back()];
  }

  kit::StridedView views[] = {from.permuted(order), to.permuted(order)};
  Integers byte_counts{run * width, from.offset * width, to.offset * width};
  for (kit::StridedView& view : views) {
    for (std::int64_t& stride : view.strides) {
      stride *= width;
      byte_counts.push_back(stride);
    }
  }
  const int unit = widest_unit(byte_counts);
  for (kit::StridedView& view : views) {
    view.shape.push_back(run * width / unit);
    view.strides.push_back(unit);
  }
  const Box box{nullptr, nullptr, kit::product(views[0].shape), unit, indexer_of(views[0]), indexer_of(views[1])};
  copies_.push_back({input, output, from.offset * width, to.offset * width, box});
}

bool Copies::is_plain() const {
  if (is_tiled() || copies_.size() != 1 || copies_[0].input_offset != 0 || copies_[0].output_offset != 0) {
    return false;
  }
  const Box& box = copies_[0].work;
  const auto is_run = [&](const Indexer& side) { return side.rank == 1 && side.strides[0] == box.unit; };
  return box.count == 1 || (is_run(box.from) && is_run(box.to));
}

void Copies::run(const kit::Call& call) const {
  for (std::size_t first = 0; first < copies_.size(); first += CopyJob::most_boxes) {
    CopyJob job{};
    for (std::size_t index = first; index < std::min(first + CopyJob::most_boxes, copies_.size()); ++index) {
      const Copy<Box>& copy = copies_[index];
      Box& box = job.boxes[index - first] = copy.work;
      box.source = copy.source(call);
      box.target = copy.target(call);
      job.count += box.count;
    }
    if (job.boxes[0].source != job.boxes[0].target || !is_plain()) {
      launch_each(call, job);
    }
  }
  for (const Copy<TransposeJob>& copy : transposes_) {
    TransposeJob job = copy.work;
    job.source = copy.source(call);
    job.target = copy.target(call);
    launch_teams(call, job, {TransposeJob::most_lanes, TransposeJob::tile * TransposeJob::pitch});
  }
}

}  // namespace tenon::cuda
