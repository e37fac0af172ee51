#include "core/eager/session.hpp"

#include <algorithm>

#include "core/eager/locks.hpp"
#include "core/eager/sparse/storage.hpp"
#include "core/execute/handles.hpp"

namespace tenon {
namespace {

/// A Runtime keeps its session alive. A Program, which has only the platform, finds the same one while it lives.
using OwnedSession = std::shared_ptr<Session>;
using LivingSession = std::weak_ptr<Session>;

Place configured_place(const Platform& platform) {
  if (platform.config.calls_in_flight == 0) {
    invalid("eager.calls_in_flight must be at least 1");
  }
  try {
    return platform.devices.named(platform.config.eager_device);
  } catch (const Error& fault) {
    throw located("eager.device", fault);
  }
}

}  // namespace

void EagerTask::run() {
  if (watch() != nullptr) {
    watch()->check();
  }
  perform();
}

bool EagerTask::is_cancelled() const { return tenon::is_cancelled(watch()); }

void EagerTask::use(const CellPtr& cell, Access access) {
  if (!cell) {
    return;
  }
  uses.add(cell->variable, access);
  bytes += cell->type->bytes();
  uses_shared_memory_ = uses_shared_memory_ || cell->is_shared;
}

Session::Session(std::shared_ptr<const Platform> platform)
    : platform_(std::move(platform)),
      default_place_(configured_place(*platform_)),
      operator_names_(platform_->plugins.operators()),
      sparse_(make_sparse_state()),
      engine_({.tasks = platform_->config.calls_in_flight},
              // A device's threads may hold locks of its driver while it works, and a child would find them taken.
              {.before_fork = [this] { finish_devices(); },
               .at_exit =
                   [this] {
                     finish_devices();
                     log_unreported();
                   }}),
      host_(platform_, engine_) {
  for (const Devices::Entry& entry : platform_->devices.all()) {
    if (entry.place != nullptr) {
      devices_.push_back(std::make_unique<DeviceLane>(platform_, *entry.place, engine_, host_));
    }
  }
  seed(0);
}

Session::~Session() {
  engine_.retire();
  finish_devices();
  log_unreported();
  for (std::unique_ptr<DeviceLane>& lane : devices_) {
    if (lane->is_inherited()) {
      std::ignore = lane.release();
    }
  }
}

std::shared_ptr<Session> Session::of(const Runtime& runtime) {
  auto& state = RuntimeAccess::state(runtime);
  const std::shared_ptr<OwnedSession> owned = state.attachments.get<OwnedSession>();
  std::unique_lock lock(sessions_mutex());
  if (!*owned) {
    lock.unlock();
    std::shared_ptr<Session> session = of(state.platform);
    lock.lock();
    *owned = std::move(session);
  }
  return *owned;
}

std::shared_ptr<Session> Session::of(const std::shared_ptr<const Platform>& platform) {
  const std::shared_ptr<LivingSession> known = platform->attachments.get<LivingSession>();
  // It is made outside the lock, and so another thread's may win.
  std::shared_ptr<Session> made;
  while (true) {
    std::unique_lock lock(sessions_mutex());
    if (std::shared_ptr<Session> living = known->lock()) {
      return living;
    }
    if (made) {
      *known = made;
      return made;
    }
    lock.unlock();
    made = std::make_shared<Session>(platform);
  }
}

DeviceLane& Session::device(const Backend& backend) {
  return **std::ranges::find(devices_, &backend, &DeviceLane::device);
}

void Session::submit(std::unique_ptr<EagerTask> task, Place place, bool is_light) {
  throw_if_cancelled();
  const Watch* watch = thread_watch().get();
  task->is_synchronous_ = platform_->config.synchronous;
  if (task->is_synchronous_ || task->uses_shared_memory_) {
    engine_.run_here(*task, watch);
    return;
  }
  Lane& where = lane(place);
  const bool is_observed = watch != nullptr && !watch->observers.empty();
  const auto run = [&] {
    const CallStampScope stamp(task->stamp);
    task->perform();
  };
  if (is_light && !is_observed && where.is_free() && engine_.try_here(task->uses, run)) {
    return;
  }
  Bulking& bulking = thread_bulking();
  bulking.held_back = (bulking.held_back + 1) % bulking.size;
  const Bulked bulked = bulking.size == 1 ? Bulked::no : bulking.held_back == 0 ? Bulked::last : Bulked::inside;
  engine_.push(std::move(task), where.queue(), bulked, watch);
}

void Session::visit(Cell& cell, Access access, const std::function<void()>& body) {
  engine_.run_here({{&cell.variable, access}}, body, thread_watch().get());
}

void Session::shielded(const std::function<void()>& body) {
  if (Engine::is_inside_task()) {
    body();
  } else {
    engine_.run_here({}, body);
  }
}

void Session::finish_devices() {
  for (const std::unique_ptr<DeviceLane>& lane : devices_) {
    lane->finish();
  }
}

void Session::finish(const Interruption* interruption) {
  engine_.drain(interruption);
  engine_.run_here({}, [&] { finish_devices(); });
}

void Session::trim() {
  finish(thread_watch().get());
  engine_.run_here({}, [&] {
    dispatches_.clear();
    packed_calls_.clear();
    for (const std::unique_ptr<DeviceLane>& lane : devices_) {
      lane->trim();
    }
    host_.trim();
  });
}

void Session::log_unreported() {
  while (const FailurePtr failure = engine_.take_unreported()) {
    platform_->host.write_log(LogLevel::warning,
                              fmt::format("a call failed, and nothing read it: {}", failure->what()));
  }
}

void Session::seed(std::uint64_t number) {
  seed(number, nullptr);
  // Devices that work on the shards of one batch must not draw the same masks.
  for (std::uint64_t index = 0; index < devices_.size(); ++index) {
    devices_[index]->draws = host_.draws + ((index + 1) << 48U);
  }
}

void Session::seed(std::uint64_t number, Place place) {
  // An odd multiplier puts the sequences of nearby seeds far apart.
  lane(place).draws = number * 0x9E3779B97F4A7C15ULL;
}

Bulking& thread_bulking() {
  thread_local Bulking bulking;
  return bulking;
}

void throw_if_cancelled() {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a signal handler may replace the thread's watch.
  if (const std::shared_ptr<const Watch> watch = thread_watch()) {
    watch->check_for_caller();
  }
}

bool is_cancelled(const Watch* watch) {
  return watch != nullptr && std::ranges::any_of(watch->signals, &StopSignal::is_raised);
}

const OpRegistry& operators_of(const Session& session) { return session.platform()->plugins.operators(); }

const Config& config_of(const Session& session) { return session.platform()->config; }

Runtime runtime_of(const std::shared_ptr<Session>& session) {
  Runtime runtime = RuntimeAccess::runtime(std::const_pointer_cast<Platform>(session->platform()));
  *RuntimeAccess::state(runtime).attachments.get<OwnedSession>() = session;
  return runtime;
}

std::uint64_t next_draw(Session& session, Place place) { return session.lane(place).draws++; }

SparseState& sparse_state(Session& session) { return session.sparse(); }

}  // namespace tenon
