// Locks that the child of a fork never finds taken by a thread that it does not have.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace tenon {

/// A number that is never 0 and that changes in the child of a fork, read with no system call.
std::uint32_t fork_generation();

/// Guards an object's state for a few instructions, and a fork waits for it. Objects share mutexes, so under it
/// nothing may take another lock, or free what could: swap the old state out, and let it die afterwards.
class BriefLock {
 public:
  explicit BriefLock(const void* object);

 private:
  std::scoped_lock<std::mutex> lock_;
};

/// Lets one thread at a time do long work. A fork does not wait for it: the child finds it free and the work not done,
/// so the work must publish its result in one step, under a BriefLock.
class WorkMutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<std::uint32_t> generation_ = fork_generation();
};

}  // namespace tenon
