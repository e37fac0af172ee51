// How the next backends come to finish a call that an optional one has failed.
#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "core/os/clock.hpp"
#include "core/plan/schedule.hpp"

namespace tenon {

class Model;

/// Exponential backoff: a failure brings a rest of a second, and each that follows soon a longer one, up to a minute.
/// Thread-safe.
class Backoff {
 public:
  bool is_resting() const { return end_.load() != Clock::time_point() && Clock::now() < end_.load(); }
  void note_failure();

 private:
  std::atomic<Clock::time_point> end_ = Clock::time_point();
  std::atomic<Clock::duration> length_ = Clock::duration();
};

/// A warning the first time for this backend, and information from then on.
void log_fallback(const Backend& backend, const Error& fault, const Host& host);

/// A model's stand-ins for the optional devices in this process, should one run out of memory. Thread-safe.
class Failover {
 public:
  /// The model must outlive this.
  Failover(const Model& model, const Schedule& main);

  bool is_possible() const { return !devices_.empty(); }
  /// Whether operators keep state, which has to be put back before a call is tried again.
  bool has_state() const { return has_state_; }

  /// The model itself, or while a device rests, the same without that one.
  const Model& serving() const;
  /// Rests the device and gives the warning. False if the model cannot do without it.
  bool step_in(const Backend* device, const Error& fault) const;

 private:
  struct Device {
    const Backend* backend = nullptr;
    Backoff backoff;
    /// Null if no other backend takes some node.
    RecentCache<bool, std::shared_ptr<const Model>> stand_in{1};
  };

  const Model* stand_in_for(Device& device) const;

  const Model& model_;
  mutable std::list<Device> devices_;
  bool has_state_ = false;
};

}  // namespace tenon
