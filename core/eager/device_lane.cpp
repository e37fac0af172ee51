#include "core/eager/device_lane.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/loader/fork_locks.hpp"

namespace tenon {
namespace {

constexpr std::size_t most_kept_bytes = std::size_t{256} << 20U;
constexpr std::size_t most_labels = 8;

void add_unless_sound(std::vector<std::shared_ptr<Stretch>>& stretches, const std::shared_ptr<Stretch>& stretch) {
  if ((!stretch->is_over || stretch->failure) && std::ranges::find(stretches, stretch) == stretches.end()) {
    stretches.push_back(stretch);
  }
}

}  // namespace

/// The sole use of a lane.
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
      most_errands_(platform->config.calls_in_flight),
      pool_(platform, &backend),
      workspace_(platform, this),
      stretch_(std::make_shared<Stretch>(*this)) {}

bool DeviceLane::is_inherited() const { return generation_ != 0 && generation_ != fork_generation(); }

Stream* DeviceLane::stream() {
  if (is_inherited()) {
    failed("{} was in use before this process was forked, so it cannot be used here", name_of(&backend_));
  }
  if (!stream_) {
    stream_.emplace(backend_, [this](const Error* fault) { end_stretch(fault); });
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

void DeviceLane::run(const Errand& errand, const Work& work) {
  const Turn turn(*this);
  work_and_mark(errand, [&] { work(workspace_); }, nullptr);
}

void DeviceLane::run_with(DeviceLane& other, const Errand& errand,
                          const std::function<void(Workspace&, Workspace&)>& work) {
  const bool is_first = backend_.device < other.backend_.device;
  const Turn first(is_first ? *this : other);
  const Turn second(is_first ? other : *this);
  other.stream();
  work_and_mark(errand, [&] { work(workspace_, other.workspace_); }, &other);
}

void DeviceLane::work_and_mark(const Errand& errand, const std::function<void()>& work, DeviceLane* other) {
  Stream& queued = *stream();
  for (const CellPtr& cell : errand.reads) {
    if (cell) {
      require_sound(*cell);
    }
  }
  const auto label = [&] {
    if (!errand.label.empty() && labels_.size() <= most_labels && std::ranges::count(labels_, errand.label) == 0) {
      labels_.emplace_back(errand.label);
    }
  };
  const std::shared_ptr<Stretch> at_start = stretch_;
  label();
  workspace_.set_watch(errand.watch);
  try {
    work();
    if (errand.waits && queued.is_busy()) {
      queued.wait();
    }
  } catch (const Error&) {
    queued.drain();  // It may have queued work on what is about to be freed.
    if (at_start->failure) {
      throw Failure(*at_start->failure);
    }
    throw;
  }
  keep(errand.keeps);

  std::vector<std::shared_ptr<Stretch>> stretches;
  for (const CellPtr& cell : errand.reads) {
    for (const auto& stretch : cell ? std::span(cell->stretches) : std::span<std::shared_ptr<Stretch>>()) {
      add_unless_sound(stretches, stretch);
    }
  }
  for (DeviceLane* lane : {this, other}) {
    if (lane != nullptr && lane->stream()->is_busy()) {
      add_unless_sound(stretches, lane->stretch_);
    }
  }
  for (const CellPtr& cell : errand.writes) {
    if (cell) {
      cell->stretches = stretches;
    }
  }
  if (!queued.is_busy()) {
    labels_.clear();
    return;
  }
  label();
  if (++errands_ >= most_errands_ || kept_bytes_ > most_kept_bytes) {
    queued.drain();
  }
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

void DeviceLane::end_stretch(const Error* fault) {
  if (fault != nullptr) {
    stretch_->failure = std::make_shared<Failure>(blamed(*fault));
    engine_.note(stretch_->failure);
  }
  std::exchange(stretch_, std::make_shared<Stretch>(*this))->is_over = true;
  labels_.clear();
  kept_.clear();
  errands_ = 0;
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
    workspace_.trim();
    pool_.trim();
  }
}

void DeviceLane::require_sound(const Cell& cell) {
  for (const std::shared_ptr<Stretch>& stretch : cell.stretches) {
    if (stretch->is_over && stretch->failure) {
      throw Failure(*stretch->failure);
    }
  }
}

void DeviceLane::settle(const Cell& cell) {
  for (const std::shared_ptr<Stretch>& stretch : cell.stretches) {
    if (!stretch->is_over) {
      const Turn turn(stretch->lane);
      if (!stretch->is_over) {
        stretch->lane.stream()->drain();
      }
    }
  }
  require_sound(cell);
}

}  // namespace tenon
