#include "core/execute/undo_log.hpp"

#include <algorithm>
#include <ranges>

#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

tenon_tensor start_of(const Storage& storage) { return {.data = storage.data, .buffer = storage.buffer}; }

}  // namespace

void UndoLog::save(const Tensor& tensor, std::span<const std::int64_t> starts, std::span<const std::int64_t> sizes,
                   Workspace& workspace) {
  const Storage& lease = *TensorAccess::storage(tensor);
  const Integers& shape = tensor.shape();
  if (count_ == entries_.size()) {
    entries_.emplace_back();
  }
  Entry& entry = entries_[count_];
  entry.offsets.assign(1, 0);
  entry.run_bytes = byte_size(tensor.dtype(), 1);
  std::size_t stride = entry.run_bytes;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (starts[axis] < 0 || sizes[axis] < 0) {
      failed("the kernel preserves {} elements from {} on axis {}", sizes[axis], starts[axis], axis);
    }
    const std::int64_t count = std::min(sizes[axis], shape[axis] - starts[axis]);
    if (count <= 0) {
      return;
    }
    const std::size_t inner_runs = entry.offsets.size();
    for (std::size_t& offset : entry.offsets) {
      offset += starts[axis] * stride;
    }
    if (entry.run_bytes == stride) {
      entry.run_bytes *= count;
    } else {
      for (std::size_t run = inner_runs; run < inner_runs * count; ++run) {
        entry.offsets.push_back(entry.offsets[run - inner_runs] + stride);
      }
    }
    stride *= axis == lease.spare.axis ? lease.spare.size : shape[axis];
  }

  // What a long prompt needed is given up again.
  const std::size_t bytes = entry.offsets.size() * entry.run_bytes;
  if (!entry.saved || entry.saved->place != lease.place || entry.saved->capacity < bytes ||
      entry.saved->capacity / 4 > bytes) {
    entry.saved = nullptr;
    entry.saved = workspace.allocate(lease.place, bytes);
  }
  for (std::size_t run = 0; run < entry.offsets.size(); ++run) {
    copy_bytes(start_of(lease), entry.offsets[run], start_of(*entry.saved), run * entry.run_bytes, entry.run_bytes,
               lease.place, workspace);
  }
  entry.target = lease.leased;
  ++count_;
}

void UndoLog::undo(Workspace& workspace) {
  const std::span<const Entry> entries = std::span(entries_).first(count_);
  for (const Entry& entry : entries | std::views::reverse) {
    for (std::size_t run = 0; run < entry.offsets.size(); ++run) {
      copy_bytes(start_of(*entry.saved), run * entry.run_bytes, start_of(*entry.target), entry.offsets[run],
                 entry.run_bytes, entry.target->place, workspace);
    }
  }
  for (const Entry& entry : entries) {
    if (const Place device = entry.target->place; device != nullptr && workspace.stream(*device).is_busy()) {
      workspace.stream(*device).wait();
    }
  }
}

void UndoLog::clear() noexcept {
  for (Entry& entry : std::span(entries_).first(std::exchange(count_, 0))) {
    entry.target = nullptr;
  }
}

}  // namespace tenon
