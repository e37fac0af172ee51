// What the runtime's own threads need from the system, beyond std::thread.
#pragma once

#include <csignal>

namespace tenon {

/// Threads that start while this lives take no signals but those of their own faults, since an application's handlers
/// expect its own threads.
class SignalBlock {
 public:
  SignalBlock();
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock();

 private:
  sigset_t previous_{};
};

/// For debuggers and profilers. At most 15 bytes.
void name_this_thread(const char* name);
bool is_main_thread();
/// Handlers that are added later are called earlier before a fork, and later after it.
void add_fork_handlers(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace tenon
