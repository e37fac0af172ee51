// How the core makes calls of its own in the middle of a caller's.
#pragma once

#include <utility>

#include "core/eager/call.hpp"

namespace tenon {

/// While it lives, this thread's calls are neither deferred nor recorded, and take no training mode.
class PlainCalls {
 public:
  PlainCalls() : previous_(std::exchange(thread_modes(), {})) {}
  PlainCalls(const PlainCalls&) = delete;
  PlainCalls& operator=(const PlainCalls&) = delete;
  ~PlainCalls() { thread_modes() = previous_; }

 private:
  Modes previous_;
};

}  // namespace tenon
