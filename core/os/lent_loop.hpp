// Parallel loops on the threads that an app has lent.
#pragma once

#include <cstdint>

#include "tenon/abi/host.h"
#include "tenon/lent_threads.hpp"

namespace tenon {

/// Runs a loop as ThreadPool::parallel_for does. False, with nothing done, if this thread has been lent no others.
bool run_on_lent_threads(int thread_count, std::uint64_t count, tenon_task task, void* context) noexcept;

}  // namespace tenon
