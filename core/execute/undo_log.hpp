// What kernels have overwritten in carried state during a call, so that a failed call can put it back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/memory/storage.hpp"

namespace tenon {

class Workspace;

/// It keeps its memory from call to call, so that a repeated call allocates nothing.
class UndoLog {
 public:
  /// Saves as much of a box as lies in a leased tensor. On a device it queues the copies.
  void save(const Tensor& tensor, std::span<const std::int64_t> starts, std::span<const std::int64_t> sizes,
            Workspace& workspace);
  struct Journal {
    tenon_buffer* records = nullptr;
    std::uint64_t stamp = 0;
  };
  /// Lends the records in which a device's kernel saves runs of a leased tensor itself. See abi/append.h.
  Journal open_journal(const Tensor& tensor, std::size_t count, std::size_t run_bytes, Workspace& workspace);
  /// Puts everything back, the last first, and waits for that.
  void undo(Workspace& workspace);
  /// Forgets what was saved.
  void clear() noexcept;
  void trim() { entries_.clear(); }

 private:
  struct Entry {
    std::shared_ptr<Storage> target;
    /// Where each contiguous run of the box starts in the target. In `saved` they follow each other.
    std::vector<std::size_t> offsets;
    std::size_t run_bytes = 0;
    std::shared_ptr<Storage> saved;
    /// For a journal, in place of the offsets: `saved` has this many records, of which those with the stamp count.
    std::size_t records = 0;
    std::uint64_t stamp = 0;
  };

  /// It counts once it has been committed.
  Entry& next_entry();
  void commit(Entry& entry, const Storage& lease);
  static void make_room(Entry& entry, Place place, std::size_t bytes, Workspace& workspace);
  static void undo_journal(const Entry& entry, Workspace& workspace);

  std::vector<Entry> entries_;
  std::size_t count_ = 0;
};

}  // namespace tenon
