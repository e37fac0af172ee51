#include "core/execute/undo_log.hpp"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

tenon_tensor start_of(const Storage& storage) { return {.data = storage.data, .buffer = storage.buffer}; }

constexpr std::size_t header_words = 2;

std::size_t record_words(std::size_t run_bytes) { return header_words + (run_bytes + 7) / 8; }

/// Memory is not cleared for a journal, so no two have the same stamp, and none has one that is likely in a tensor.
std::uint64_t fresh_stamp() {
  static std::atomic<std::uint64_t> next = 0x9E3779B97F4A7C15;
  return next++;
}

}  // namespace

UndoLog::Entry& UndoLog::next_entry() {
  if (count_ == entries_.size()) {
    entries_.emplace_back();
  }
  Entry& entry = entries_[count_];
  entry.offsets.clear();
  entry.records = 0;
  return entry;
}

void UndoLog::commit(Entry& entry, const Storage& lease) {
  entry.target = lease.leased;
  ++count_;
}

void UndoLog::make_room(Entry& entry, Place place, std::size_t bytes, Workspace& workspace) {
  // What a long prompt needed is given up again.
  if (!entry.saved || entry.saved->place != place || entry.saved->capacity < bytes ||
      entry.saved->capacity / 4 > bytes) {
    entry.saved = nullptr;
    entry.saved = workspace.allocate(place, bytes);
  }
}

void UndoLog::save(const Tensor& tensor, std::span<const std::int64_t> starts, std::span<const std::int64_t> sizes,
                   Workspace& workspace) {
  const Storage& lease = *TensorAccess::storage(tensor);
  const Integers& shape = tensor.shape();
  Entry& entry = next_entry();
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

  make_room(entry, lease.place, entry.offsets.size() * entry.run_bytes, workspace);
  for (std::size_t run = 0; run < entry.offsets.size(); ++run) {
    copy_bytes(start_of(lease), entry.offsets[run], start_of(*entry.saved), run * entry.run_bytes, entry.run_bytes,
               lease.place, workspace);
  }
  commit(entry, lease);
}

UndoLog::Journal UndoLog::open_journal(const Tensor& tensor, std::size_t count, std::size_t run_bytes,
                                       Workspace& workspace) {
  const Storage& lease = *TensorAccess::storage(tensor);
  if (count == 0 || run_bytes == 0) {
    return {};
  }
  if (lease.place == nullptr || count > lease.leased->capacity / run_bytes) {
    failed("the kernel asks for a journal of {} runs of {} bytes, in a smaller tensor or on the host", count,
           run_bytes);
  }
  Entry& entry = next_entry();
  make_room(entry, lease.place, count * record_words(run_bytes) * sizeof(std::uint64_t), workspace);
  entry.run_bytes = run_bytes;
  entry.records = count;
  entry.stamp = fresh_stamp();
  commit(entry, lease);
  return {entry.saved->buffer, entry.stamp};
}

void UndoLog::undo_journal(const Entry& entry, Workspace& workspace) {
  const Place device = entry.target->place;
  const std::size_t pitch = record_words(entry.run_bytes);
  std::vector<std::uint64_t> words(entry.records * pitch);
  copy_bytes(start_of(*entry.saved), 0, {.data = words.data()}, 0, words.size() * sizeof(std::uint64_t), device,
             workspace);
  workspace.stream(*device).wait();
  for (std::size_t record = 0; record < words.size(); record += pitch) {
    const std::uint64_t offset = words[record + 1];
    if (words[record] == entry.stamp && offset <= entry.target->capacity - entry.run_bytes) {
      copy_bytes(start_of(*entry.saved), (record + header_words) * sizeof(std::uint64_t), start_of(*entry.target),
                 offset, entry.run_bytes, device, workspace);
    }
  }
}

void UndoLog::undo(Workspace& workspace) {
  const std::span<const Entry> entries = std::span(entries_).first(count_);
  for (const Entry& entry : entries | std::views::reverse) {
    if (entry.records > 0) {
      undo_journal(entry, workspace);
    }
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
