// Makes one allocation or one call into a plugin fail, chosen by its place in the order of all.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>

namespace tenon::testing {

/// Counts the chances to fail, on every thread.
class Countdown {
 public:
  /// Lets `spared` chances pass and takes the next. A lasting failure also takes each one after it.
  void start(std::int64_t spared, bool is_lasting) {
    is_lasting_ = is_lasting;
    left_ = spared;
    is_running_ = true;
  }

  /// Returns whether anything failed.
  bool stop() {
    is_running_ = false;
    return left_ < 0;
  }

  bool is_due() {
    if (!is_running_) {
      return false;
    }
    const std::int64_t left = left_--;
    return left == 0 || (left < 0 && is_lasting_);
  }

 private:
  std::atomic<bool> is_running_ = false;
  std::atomic<bool> is_lasting_ = false;
  std::atomic<std::int64_t> left_ = 0;
};

/// Of `new` and `mmap` in the core and in plugins, and of the memory of tensors.
inline constinit Countdown allocations;
/// The blocks that `new` has given out and `delete` has not taken back.
std::int64_t live_blocks();
/// The same for `mmap` and `munmap`.
std::int64_t live_mappings();

inline constinit Countdown plugin_calls;
/// The path of a plugin that is this one, but for `plugin_calls`. Only one can be in use at a time.
std::string failing_plugin(const std::filesystem::path& file, const std::string& name);
/// The buffers, streams, events and recordings that it has made and not been asked to free.
std::int64_t live_device_objects();

}  // namespace tenon::testing
