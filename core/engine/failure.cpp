#include "core/engine/failure.hpp"

#include <utility>

namespace tenon {
namespace {

struct ThreadStamps {
  std::uint64_t faults_seen = 0;
  std::optional<CallStamp> adopted;
};
thread_local ThreadStamps thread_stamps;

}  // namespace

CallStamp CallStamp::current() {
  return thread_stamps.adopted.value_or(CallStamp{&thread_stamps, thread_stamps.faults_seen});
}

void CallStamp::advance() { ++thread_stamps.faults_seen; }

bool CallStamp::stops(CallStamp later, const Failure& failure) const {
  if (later.thread == nullptr) {
    return false;
  }
  // The calls of two threads have no order, so another thread is stopped until anyone has been told.
  return later.thread == thread ? later.faults_seen == faults_seen : !failure.is_reported();
}

CallStampScope::CallStampScope(CallStamp stamp) : previous_(std::exchange(thread_stamps.adopted, stamp)) {}

CallStampScope::~CallStampScope() { thread_stamps.adopted = previous_; }

void Failure::report() const {
  is_reported_->store(true, std::memory_order_relaxed);
  CallStamp::advance();
  throw Error(*this);
}

}  // namespace tenon
