// Keeps device memory that a lane shares with an app from being freed or reused while either side's work is queued.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "core/memory/storage.hpp"
#include "core/memory/stream.hpp"

namespace tenon {

/// Memory, and the point in a stream at which that has finished with it.
struct PendingMemory {
  explicit PendingMemory(std::shared_ptr<Storage> used) : storage(std::move(used)), event(*storage->place) {}
  PendingMemory(const PendingMemory&) = delete;
  PendingMemory& operator=(const PendingMemory&) = delete;
  /// Waits for the event, unless something else guards the memory by now.
  ~PendingMemory();

  std::shared_ptr<Storage> storage;
  Event event;
  bool is_guarded = false;
};

/// What an app has given back, while its streams may still be at work on it. Thread-safe.
class ReturnedMemory {
 public:
  /// `stream` is the app's that was given the memory, or null if that is not known. This may block.
  void add(const std::shared_ptr<Storage>& storage, void* stream) noexcept;
  std::list<PendingMemory> take();

 private:
  std::mutex mutex_;
  std::list<PendingMemory> pending_;
};

/// The lane's lock guards it.
class Loans {
 public:
  const std::shared_ptr<ReturnedMemory>& returned() const { return returned_; }

  /// Lets go of the app's memory that the stream has passed, and of what the app has returned. The stream's later work
  /// waits for the app's on that, so the lane's pool may reuse it at once.
  void settle(Stream& stream);
  /// If the memory is the app's, keeps it until the stream has done all that it holds now.
  void hold(const std::shared_ptr<Storage>& storage, Stream& stream);
  /// For when the stream is idle.
  void release_held() noexcept;

 private:
  std::shared_ptr<ReturnedMemory> returned_ = std::make_shared<ReturnedMemory>();
  /// In the stream's order.
  std::list<PendingMemory> held_;
};

}  // namespace tenon
