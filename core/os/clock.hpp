// The clock that times steps and deadlines.
#pragma once

#include <chrono>

namespace tenon {

using Clock = std::chrono::steady_clock;

inline double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

}  // namespace tenon
