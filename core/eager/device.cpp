// Devices, the default runtime, and what concerns all of a runtime's eager calls.
#include "core/eager/call.hpp"
#include "core/eager/locks.hpp"
#include "core/eager/session.hpp"
#include "core/execute/handles.hpp"
#include "tenon/cancellation.hpp"

namespace tenon {
namespace {

/// Never freed, so that it outlives every array with static lifetime.
std::optional<Runtime>& default_slot = *new std::optional<Runtime>();

}  // namespace

Runtime default_runtime() {
  // It is made outside the lock, and so another thread's may win.
  std::optional<Runtime> made;
  while (true) {
    std::unique_lock lock(sessions_mutex());
    if (!default_slot) {
      default_slot = made;
    }
    if (default_slot) {
      return *default_slot;
    }
    lock.unlock();
    Config config;
    config.apply_environment();
    made.emplace(std::move(config));
  }
}

void set_default_runtime(Runtime runtime) {
  std::optional<Runtime> replaced(std::move(runtime));
  const std::scoped_lock lock(sessions_mutex());
  default_slot.swap(replaced);
}

Device::Device() : Device(default_runtime()) {}

Device::Device(std::string_view name) : Device(default_runtime(), name) {}

Device::Device(const Runtime& runtime, std::string_view name)
    : session_(Session::of(runtime)),
      place_(name.empty() ? session_->default_place() : session_->platform()->devices.named(name)) {}

std::string Device::name() const { return name_of(place_); }

Runtime Device::runtime() const { return runtime_of(session_); }

void wait_for_all(const Runtime& runtime) {
  const std::shared_ptr<Session> session = Session::of(runtime);
  session->finish(thread_watch().get());
  if (const FailurePtr failure = session->engine().take_unreported()) {
    failure->report();
  }
}

void seed(std::uint64_t number, const Runtime& runtime) { Session::of(runtime)->seed(number); }

void seed(std::uint64_t number, const Device& device) {
  ArrayAccess::session(device)->seed(number, ArrayAccess::place(device));
}

void trim_memory(const Runtime& runtime) { Session::of(runtime)->trim(); }

}  // namespace tenon
