// Learning of a queued result without blocking.
#pragma once

#include <functional>
#include <future>

#include "tenon/array.hpp"

namespace tenon {

/// Calls back once the work that is now queued for the array has ended, in success or not. Callbacks run one at a time
/// on a thread of their own, where they may read arrays and make calls. What one throws is logged.
TENON_API void when_ready(const Array& array, std::function<void()> callback);

/// What `array.value()` would give or throw now. Later writes to the array do not change it.
TENON_API std::future<Value> read_async(const Array& array);

}  // namespace tenon
