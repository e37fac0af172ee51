// A program that this one starts and outlives, seen from both sides.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/os/fork_locks.hpp"
#include "core/os/socket.hpp"

namespace tenon {

/// As NAME=VALUE.
std::vector<std::string> current_environment();

/// As in "SIGSEGV".
std::string signal_name(int signal);

/// Thread-safe. In the child of a fork it counts as ended, and is left alone.
class ChildProcess {
 public:
  struct Ending {
    /// Neither is set if someone else took the news, as happens when the app ignores SIGCHLD.
    int signal = 0;
    std::optional<int> exit_status;
  };

  /// The program is given the socket, and a process group of its own, which the terminal's Ctrl-C does not reach.
  ChildProcess(const std::filesystem::path& program, const std::vector<std::string>& environment, const Socket& socket);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { end(); }

  bool has_ended() const;
  /// Kills it and what it has started, unless it has ended, and waits for that.
  Ending end() const noexcept;

 private:
  int id_ = 0;
  std::uint32_t generation_ = fork_generation();
  mutable std::optional<Ending> ending_;
};

/// The child's side, which its main thread makes before anything else.
class ParentProcess {
 public:
  /// Takes the words of `main`. It closes what the parent left open by accident, and rules out core files.
  ParentProcess(int word_count, const char* const* words);

  /// Sleeps until the parent sends descriptors. Ends this process if the parent dies or closes the socket.
  std::vector<Descriptor> receive_descriptors() const;

 private:
  int id_;
  Socket socket_;
  Descriptor handle_;
};

/// Calls `note` on the thread that has a fatal signal, which then takes its course.
void on_fatal_signal(void (*note)(int signal));

/// Lets this thread report a stack overflow.
class SignalStack {
 public:
  SignalStack();
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack();

 private:
  std::vector<char> memory_;
};

}  // namespace tenon
