#include "core/engine/failure.hpp"

#include <utility>

namespace tenon {
namespace {

std::atomic<std::uint64_t> thread_count = 0;
std::atomic<std::uint64_t> report_count = 0;

struct ThreadStamps {
  /// From 1 on. An address would not do, since a new thread may get that of one that has ended.
  std::uint64_t thread = 0;
  std::uint64_t faults_seen = 0;
  std::optional<CallStamp> adopted;
};
thread_local ThreadStamps thread_stamps;

}  // namespace

CallStamp CallStamp::current() {
  ThreadStamps& own = thread_stamps;
  if (own.thread == 0) {
    own.thread = ++thread_count;
  }
  return own.adopted.value_or(CallStamp{own.thread, own.faults_seen, report_count.load(std::memory_order_relaxed)});
}

void CallStamp::advance() { ++thread_stamps.faults_seen; }

bool CallStamp::stops(CallStamp later, const Failure& failure) const {
  if (later.thread == 0 || failure.was_reported_before(later)) {
    return false;
  }
  // The calls of two threads have no order, so another thread is stopped until anyone has been told.
  return later.thread != thread || later.faults_seen == faults_seen;
}

CallStampScope::CallStampScope(CallStamp stamp) : previous_(std::exchange(thread_stamps.adopted, stamp)) {}

CallStampScope::~CallStampScope() { thread_stamps.adopted = previous_; }

bool Failure::was_reported_before(CallStamp call) const {
  const std::uint64_t number = state_->report_number.load(std::memory_order_relaxed);
  return number != 0 && number <= call.reports;
}

void Failure::report() const {
  std::uint64_t unreported = 0;
  state_->report_number.compare_exchange_strong(unreported, ++report_count, std::memory_order_relaxed);
  CallStamp::advance();
  throw Error(*this);
}

}  // namespace tenon
