// Turns pairs of views into boxes of the widest units that their strides allow.
#include "kernels/copies.hpp"

#include <algorithm>

#include "kernels/launch.hpp"

namespace tenon::cuda {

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
  std::int64_t run = 1;
  for (; !order.empty() && from.strides[order.back()] == run && to.strides[order.back()] == run; order.pop_back()) {
    run *= to.shape[order.back()];
  }

  const std::int64_t width = width_of(dtype);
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
  if (copies_.size() != 1 || copies_[0].input_offset != 0 || copies_[0].output_offset != 0) {
    return false;
  }
  const Box& box = copies_[0].box;
  const auto is_run = [&](const Indexer& side) { return side.rank == 1 && side.strides[0] == box.unit; };
  return box.count == 1 || (is_run(box.from) && is_run(box.to));
}

void Copies::run(const kit::Call& call) const {
  for (std::size_t first = 0; first < copies_.size(); first += CopyJob::most_boxes) {
    CopyJob job{};
    for (std::size_t index = first; index < std::min(first + CopyJob::most_boxes, copies_.size()); ++index) {
      const Copy& copy = copies_[index];
      Box& box = job.boxes[index - first] = copy.box;
      // The call of a layout's converter has no node to count its operands.
      box.source = kit::cuda::address(kit::Tensor(call.raw()->inputs[copy.input])) + copy.input_offset;
      box.target = kit::cuda::address(kit::Tensor(call.raw()->outputs[copy.output])) + copy.output_offset;
      job.count += box.count;
    }
    if (job.boxes[0].source != job.boxes[0].target || !is_plain()) {
      launch_each(call, job);
    }
  }
}

}  // namespace tenon::cuda
