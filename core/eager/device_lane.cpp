#include "core/eager/device_lane.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/eager/copies.hpp"
#include "core/memory/app_streams.hpp"
#include "core/os/fork_locks.hpp"

namespace tenon {
namespace {

constexpr std::size_t most_kept_bytes = std::size_t{256} << 20U;
constexpr std::size_t most_labels = 8;

void add_unless_succeeded(SyncEpochs& epochs, const std::shared_ptr<SyncEpoch>& epoch) {
  if ((!epoch->is_over || epoch->failure) && std::ranges::find(epochs, epoch) == epochs.end()) {
    epochs.push_back(epoch);
  }
}

/// Notes that a cell now follows from `epochs`. The storage that it had `earlier` is its checkpoint, if that was good.
void mark_written(Cell& cell, std::shared_ptr<Storage> earlier, const SyncEpochs& epochs) {
  if (epochs.empty()) {
    cell.checkpoint.reset();
  } else if (earlier && cell.is_confirmed()) {
    cell.checkpoint = TensorAccess::over(cell.type->dtype, cell.shape(), std::move(earlier));
  }
  cell.epochs = epochs;
  cell.writer = CallStamp::current();
  cell.is_rolled_back = false;
}

bool is_shared_on(Place place, const CellPtr& cell) { return cell && cell->place == place && cell->is_shared; }

bool any_shared_on(Place place, std::span<const CellPtr> cells) {
  return std::ranges::any_of(cells, [&](const CellPtr& cell) { return is_shared_on(place, cell); });
}

}  // namespace

/// Holds a lane's lock, and shows other threads that the lane is busy.
class DeviceLane::Turn {
 public:
  explicit Turn(DeviceLane& lane) : lane_(lane), lock_(lane.mutex_) { lane_.is_taken_ = true; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { lane_.is_taken_ = false; }

 private:
  DeviceLane& lane_;
  std::scoped_lock<std::mutex> lock_;
};

DeviceLane::DeviceLane(const std::shared_ptr<const Platform>& platform, const Backend& backend, Engine& engine,
                       HostLane& host)
    : Lane(engine.add_queue(1)),
      backend_(backend),
      engine_(engine),
      host_(host),
      most_tasks_(platform->config.calls_in_flight),
      pool_(platform, &backend),
      workspace_(platform, this),
      epoch_(std::make_shared<SyncEpoch>(*this)) {}

bool DeviceLane::is_inherited() const { return generation_ != 0 && generation_ != fork_generation(); }

Stream* DeviceLane::stream() {
  if (is_inherited()) {
    failed("{} was in use before this process was forked, so it cannot be used here", name_of(&backend_));
  }
  if (!stream_) {
    stream_.emplace(backend_, [this](const Error* fault) { end_epoch(fault); });
    generation_ = fork_generation();
  }
  return &*stream_;
}

std::shared_ptr<Storage> DeviceLane::allocate(Place place, std::size_t bytes) {
  if (place == nullptr) {
    return host_.allocate(place, bytes);
  }
  if (std::shared_ptr<Storage> idle = pool_.reuse(bytes)) {
    return idle;
  }
  const auto after_trim = [&] {
    stream()->wait();
    pool_.trim();
    return pool_.allocate(bytes);
  };
  if (pool_.is_crowded(bytes)) {
    return after_trim();
  }
  try {
    return pool_.allocate(bytes);
  } catch (const Error&) {
    return after_trim();
  }
}

void DeviceLane::keep(const std::shared_ptr<const void>& used) {
  if (used && stream()->is_busy() && (kept_.empty() || kept_.back() != used)) {
    try {
      kept_.push_back(used);
    } catch (const std::bad_alloc&) {
      stream()->drain();
      throw;
    }
  }
}

void DeviceLane::keep_source(const std::shared_ptr<Storage>& source) {
  kept_bytes_ += stream()->is_busy() ? source->capacity : 0;
  keep(source);
}

void DeviceLane::run(const LaneTask& task, const Work& work) {
  const Turn turn(*this);
  work_and_mark(task, [&] { work(workspace_); }, nullptr);
}

void DeviceLane::run_with(DeviceLane& other, const LaneTask& task,
                          const std::function<void(Workspace&, Workspace&)>& work) {
  const bool is_first = backend_.device < other.backend_.device;
  const Turn first(is_first ? *this : other);
  const Turn second(is_first ? other : *this);
  other.stream();
  work_and_mark(task, [&] { work(workspace_, other.workspace_); }, &other);
}

void DeviceLane::work_and_mark(const LaneTask& task, const std::function<void()>& work, DeviceLane* other) {
  Stream& queued = *stream();
  // An epoch fails as a whole, so good writes are confirmed before work that could take them down with it.
  if (task.may_reject_data && has_overwritten_) {
    queued.drain();
  }
  // Nor can the app's memory be rolled back, if what is written to it turns out to come from a failure.
  for (DeviceLane* lane : {this, other}) {
    if (lane != nullptr && lane->epoch_->may_reject_data && any_shared_on(&backend_, task.writes)) {
      lane->stream()->drain();
    }
  }
  for (const CellPtr& cell : task.reads) {
    if (cell) {
      (other != nullptr && cell->place == other->device() ? other : this)->recover(*cell);
    }
  }
  const auto label = [&] {
    if (!task.label.empty() && labels_.size() <= most_labels && std::ranges::count(labels_, task.label) == 0) {
      labels_.emplace_back(task.label);
    }
  };
  const std::shared_ptr<SyncEpoch> at_start = epoch_;
  label();
  workspace_.set_watch(task.watch);
  std::vector<std::shared_ptr<Storage>> earlier;
  for (const CellPtr& cell : task.writes) {
    earlier.push_back(cell ? cell->storage : nullptr);
  }
  try {
    follow_app(task);
    if (other != nullptr) {
      other->follow_app(task);
    }
    work();
    lead_app(task);
    if (other != nullptr) {
      other->lead_app(task);
    }
    if (task.waits && queued.is_busy()) {
      queued.wait();
    }
  } catch (const Error&) {
    queued.drain();  // It may have queued work on what is about to be freed.
    for (std::size_t position = 0; position < earlier.size(); ++position) {
      if (earlier[position]) {
        task.writes[position]->storage = earlier[position];
      }
    }
    if (at_start->failure) {
      throw Failure(*at_start->failure);
    }
    throw;
  }
  keep(task.keeps);

  const SyncEpochs epochs = epochs_after(task, other);
  for (std::size_t position = 0; position < earlier.size(); ++position) {
    if (const CellPtr& cell = task.writes[position]) {
      has_overwritten_ |= earlier[position] && queued.is_busy();
      mark_written(*cell, std::move(earlier[position]), epochs);
      if (cell->checkpoint) {
        checkpointed_.push_back(cell);
      }
    }
  }
  if (!queued.is_busy()) {
    labels_.clear();
    return;
  }
  label();
  epoch_->may_reject_data = epoch_->may_reject_data || task.may_reject_data;
  if (++tasks_ >= most_tasks_ || kept_bytes_ > most_kept_bytes) {
    queued.drain();
  }
}

void DeviceLane::follow_app(const LaneTask& task) {
  if (backend_.interop.import_memory == nullptr) {
    return;
  }
  loans_.settle(*stream());
  if (any_shared_on(&backend_, task.reads) || any_shared_on(&backend_, task.writes)) {
    stream()->follow_app();
  }
}

void DeviceLane::lead_app(const LaneTask& task) {
  if (!stream()->is_busy() || !(any_shared_on(&backend_, task.reads) || any_shared_on(&backend_, task.writes))) {
    return;
  }
  void* theirs = app_stream(backend_);
  if (theirs == nullptr) {
    return stream()->wait();
  }
  stream()->lead(theirs);
  for (const std::span<const CellPtr> cells : {task.reads, task.writes}) {
    for (const CellPtr& cell : cells) {
      if (is_shared_on(&backend_, cell)) {
        loans_.hold(cell->storage, *stream());
      }
    }
  }
}

SyncEpochs DeviceLane::epochs_after(const LaneTask& task, DeviceLane* other) {
  SyncEpochs epochs;
  for (const CellPtr& cell : task.reads) {
    if (cell && !cell->is_rolled_back) {
      std::ranges::for_each(cell->epochs, [&](const auto& epoch) { add_unless_succeeded(epochs, epoch); });
    }
  }
  for (DeviceLane* lane : {this, other}) {
    if (lane != nullptr && lane->stream()->is_busy()) {
      add_unless_succeeded(epochs, lane->epoch_);
    }
  }
  return epochs;
}

void DeviceLane::recover(Cell& cell) {
  const auto failed =
      std::ranges::find_if(cell.epochs, [](const auto& each) { return each->is_over && each->failure; });
  if (failed == cell.epochs.end()) {
    return;
  }
  const FailurePtr failure = (*failed)->failure;
  if (!cell.checkpoint || cell.writer.stops(CallStamp::current(), *failure)) {
    throw Failure(*failure);
  }
  if (cell.is_rolled_back) {
    return;
  }
  Tensor elements = *cell.checkpoint;
  if (TensorAccess::storage(elements)->place == nullptr) {
    elements = uploaded(elements, *this, workspace_);
    stream()->wait();
  }
  cell.storage = TensorAccess::storage(elements);
  cell.checkpoint = std::move(elements);
  cell.is_rolled_back = true;
}

Error DeviceLane::blamed(const Error& fault) const {
  if (labels_.size() <= 1) {
    return located(fmt::format("{} on {}", labels_.empty() ? "a copy" : labels_.front(), name_of(&backend_)), fault);
  }
  const auto shown = std::span(labels_).first(std::min(labels_.size(), most_labels));
  return {fault.status(),
          fmt::format("{}{} on {}: {}\n  the device does not say which; with eager.synchronous, the call itself fails",
                      fmt::join(shown, " or "), shown.size() < labels_.size() ? " or another call" : "",
                      name_of(&backend_), fault.what())};
}

void DeviceLane::end_epoch(const Error* fault) {
  if (fault != nullptr) {
    epoch_->failure = std::make_shared<Failure>(blamed(*fault));
    engine_.note(epoch_->failure);
  }
  std::exchange(epoch_, std::make_shared<SyncEpoch>(*this))->is_over = true;
  for (const std::weak_ptr<Cell>& held : std::exchange(checkpointed_, {})) {
    if (const CellPtr cell = held.lock(); cell && cell->is_confirmed()) {
      cell->checkpoint.reset();
    }
  }
  labels_.clear();
  kept_.clear();
  loans_.release_held();
  has_overwritten_ = false;
  tasks_ = 0;
  kept_bytes_ = 0;
}

void DeviceLane::finish() {
  const Turn turn(*this);
  if (!is_inherited() && stream_ && stream_->is_busy()) {
    stream_->drain();
  }
}

void DeviceLane::trim() {
  const Turn turn(*this);
  if (!is_inherited() && stream_) {
    stream_->drain();
    loans_.returned()->take();
    workspace_.trim();
    pool_.trim();
  }
}

bool DeviceLane::await(const Cell& cell) {
  for (const std::shared_ptr<SyncEpoch>& epoch : cell.epochs) {
    if (!epoch->is_over) {
      const Turn turn(epoch->lane);
      if (!epoch->is_over) {
        epoch->lane.stream()->drain();
      }
    }
  }
  return std::ranges::none_of(cell.epochs, [](const auto& epoch) { return epoch->failure != nullptr; });
}

}  // namespace tenon
