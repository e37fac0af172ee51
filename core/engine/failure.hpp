// The fault of a task, on its way to whoever reads what the task wrote.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "tenon/error.hpp"

namespace tenon {

class Failure;

/// When a call was made: by which thread, after how many faults had been thrown to that thread, and after how many
/// failures had been reported to any.
///
/// A failed write leaves an array's old elements in place. The fault must still reach the user, but only once, so it
/// stops the calls that have the write's stamp and no later ones. Those are the calls that an exception thrown by the
/// write itself would have skipped. Nothing stops a call with the empty stamp.
struct CallStamp {
  /// That of the running task, or else of a call that this thread would make now.
  static CallStamp current();
  /// Call it whenever a fault or a cancellation is thrown to the user.
  static void advance();

  /// Whether the failure of a write with this stamp stops a later call.
  bool stops(CallStamp later, const Failure& failure) const;

  std::uint64_t thread = 0;
  std::uint64_t faults_seen = 0;
  std::uint64_t reports = 0;
};

/// While it lives, this thread works for a call that was made earlier.
class CallStampScope {
 public:
  explicit CallStampScope(CallStamp stamp);
  CallStampScope(const CallStampScope&) = delete;
  CallStampScope& operator=(const CallStampScope&) = delete;
  ~CallStampScope();

 private:
  std::optional<CallStamp> previous_;
};

/// Copies are the same failure. A task that throws one passes it on, where any other exception starts a new one.
class Failure : public Error {
 public:
  explicit Failure(const Error& fault) : Error(fault) {}

  bool is_reported() const { return state_->report_number.load(std::memory_order_relaxed) != 0; }
  bool was_reported_before(CallStamp call) const;
  /// True only the first time, which is for the task that made the failure and not for those that pass it on.
  bool claim() const { return !state_->is_claimed.exchange(true, std::memory_order_relaxed); }
  /// Throws it to the user.
  [[noreturn]] void report() const;

 private:
  struct State {
    std::atomic<std::uint64_t> report_number;
    std::atomic<bool> is_claimed;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

using FailurePtr = std::shared_ptr<const Failure>;

}  // namespace tenon
