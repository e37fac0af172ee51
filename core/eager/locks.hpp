// The locks of what eager calls share across the process, in the order in which they are taken.
#pragma once

#include "core/engine/process.hpp"

namespace tenon {

/// For the default runtime, and for finding a runtime's session.
inline std::mutex& sessions_mutex() { return Process::mutex_of_rank(0); }
/// For the caches of compiled calls.
inline std::mutex& dispatch_mutex() { return Process::mutex_of_rank(1); }
/// For the pools of idle buffers.
inline std::mutex& buffers_mutex() { return Process::mutex_of_rank(2); }

}  // namespace tenon
