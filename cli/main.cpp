// The `tenon` program: turns every fault into a message and an exit status.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <string_view>

#include "cli/command.hpp"
#include "cli/process.hpp"
#include "cli/staged_files.hpp"
#include "cli/terminal.hpp"
#include "core/graph/remedies.hpp"

namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

/// Needs no memory, and is safe in a signal handler.
void write_plainly(std::string_view text) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), text.size());
}

void on_interrupt(int signal) {
  tenon::cli::StagedFiles::discard_all();
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

/// Reading a mapped page that is no longer in its file raises SIGBUS.
void on_bus_error(int /*signal*/) {
  tenon::cli::StagedFiles::discard_all();
  write_plainly("tenon: error: a file in use, such as the model, was cut short or can no longer be read\n");
  _exit(exit_failure);
}

void handle_signals() {
  // With these two ignored, the write fails instead, and says why.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  static_cast<void>(std::signal(SIGBUS, on_bus_error));
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // One that the caller ignores, as under nohup, stays ignored.
    if (std::signal(signal, on_interrupt) == SIG_IGN) {
      static_cast<void>(std::signal(signal, SIG_IGN));
    }
  }
}

int run(int count, const char* const* words) {
  using namespace tenon::cli;
  try {
    dispatch(count, words);
    return 0;
  } catch (const UsageError& fault) {
    report_error(fault.what());
    return exit_usage;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const tenon::Error& fault) {
    report_error(fault.what());
    return exit_failure;
  } catch (const std::exception& fault) {
    report("error", fault.what());
    return exit_failure;
  }
}

}  // namespace

int main(int count, char** words) {
  tenon::cli::process_start();
  tenon::set_frontend(tenon::Frontend::program);
  handle_signals();
  try {
    return run(count, words);
  } catch (...) {
    write_plainly("tenon: error: out of memory\n");
    return exit_failure;
  }
}
