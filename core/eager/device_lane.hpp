// Queues the tasks of one device on its one stream, with no host wait between them.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/eager/lane.hpp"
#include "core/eager/loans.hpp"

namespace tenon {

/// The engine lets a task in once those that it depends on are queued, and the stream's order does the rest.
class DeviceLane final : public Lane {
 public:
  DeviceLane(const std::shared_ptr<const Platform>& platform, const Backend& backend, Engine& engine, HostLane& host);

  Place device() const override { return &backend_; }
  std::shared_ptr<Storage> allocate(Place place, std::size_t bytes) override;
  Stream* stream() override;
  void keep(const std::shared_ptr<const void>& used) override;
  /// The same for host memory that an upload reads.
  void keep_source(const std::shared_ptr<Storage>& source);
  const std::shared_ptr<ReturnedMemory>& returned_memory() const { return loans_.returned(); }

  bool is_free() const override { return !is_taken_.load(std::memory_order_relaxed); }
  void run(const LaneTask& task, const Work& work) override;
  /// The same with a second device of the backend, whose workspace the work is given too.
  void run_with(DeviceLane& other, const LaneTask& task, const std::function<void(Workspace&, Workspace&)>& work);
  void finish() override;
  void trim() override;

  /// Whether its stream was made before a fork, so that nothing of it can be used or freed.
  bool is_inherited() const;

  /// Waits for the device work that a cell follows from, and returns whether all of it has succeeded. It is for a task
  /// that reads the cell and is in no lane.
  static bool await(const Cell& cell);

 private:
  class Turn;

  void work_and_mark(const LaneTask& task, const std::function<void()>& work, DeviceLane* other);
  /// These order a task after the app's stream and before it, if it uses memory here that the two share.
  void follow_app(const LaneTask& task);
  void lead_app(const LaneTask& task);
  /// Readies a cell of this lane for reading. If its device work has failed, it goes back to its checkpoint, and the
  /// failure is thrown unless the caller has been told since.
  void recover(Cell& cell);
  /// The device work that a task's results follow from.
  SyncEpochs epochs_after(const LaneTask& task, DeviceLane* other);
  void end_epoch(const Error* fault);
  Error blamed(const Error& fault) const;

  const Backend& backend_;
  Engine& engine_;
  HostLane& host_;
  const std::size_t most_tasks_;
  /// That of the process that made the stream, plus one; 0 before.
  std::atomic<std::uint32_t> generation_ = 0;

  std::mutex mutex_;
  std::atomic<bool> is_taken_ = false;
  BufferPool pool_;
  std::optional<Stream> stream_;
  Workspace workspace_;
  Loans loans_;

  /// These are about the present epoch.
  std::shared_ptr<SyncEpoch> epoch_;
  std::vector<std::string> labels_;
  std::vector<std::shared_ptr<const void>> kept_;
  std::vector<std::weak_ptr<Cell>> checkpointed_;
  bool has_overwritten_ = false;
  std::size_t tasks_ = 0;
  std::size_t kept_bytes_ = 0;
};

}  // namespace tenon
