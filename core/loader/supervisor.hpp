// What the core keeps track of while a thread is inside a kernel, for those who have to deal with its failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/loader/plugins.hpp"

namespace tenon {

/// Oversees the kernels of a thread that works for another process.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  /// Null on any other thread.
  static Supervisor*& of_this_thread();

  /// Comes before each step of a kernel, and with null after it.
  virtual void enter(const Node* node, bool is_run) = 0;
  /// These stand in for the Context, which is the other process's. The state is null if the operator has none to keep.
  virtual std::uint64_t draw_key() = 0;
  virtual std::vector<std::byte>* context_state() = 0;
};

/// Lives for one step of a kernel.
class KernelScope {
 public:
  explicit KernelScope(const Node& node, bool is_run = false) {
    if (supervisor_ != nullptr) [[unlikely]] {
      supervisor_->enter(&node, is_run);
    }
  }
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;
  ~KernelScope() {
    if (supervisor_ != nullptr) [[unlikely]] {
      supervisor_->enter(nullptr, false);
    }
  }

 private:
  Supervisor* supervisor_ = Supervisor::of_this_thread();
};

// An Error is reworded on its way up and may cross the ABI, so the device that was full goes beside it, as errno does.

void note_full_device(const Backend& backend);
/// The same if a kernel's failure says "out of memory", for which the ABI has no status.
void note_kernel_failure(const Backend& backend, std::string_view reason);
/// The last one that this thread has noted, or null. It is forgotten.
const Backend* take_full_device();

}  // namespace tenon
