// Carries the runtime's messages to Python's `logging`. Whoever logs may hold any lock and must never wait for the GIL,
// so messages wait here for a thread that has it.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>

#include "core/loader/host.hpp"
#include "core/os/fork_locks.hpp"
#include "python/native/bridge.hpp"

namespace tenon::python {
namespace {

/// Past this many, messages go straight to standard error.
constexpr std::size_t most_waiting_messages = 4096;

struct LogMessage {
  LogLevel level;
  /// The `log_level` of its runtime.
  LogLevel configured;
  std::string text;
  /// The parent of a fork delivers what was waiting at the time.
  std::uint32_t generation = fork_generation();
};

/// Never freed, since workers log during exit.
struct LogQueue {
  /// These two are under a BriefLock.
  std::list<LogMessage> waiting;
  bool is_closed = false;
  std::atomic<bool> has_messages = false;
  PyObject* emit = nullptr;
};
LogQueue& log_queue = *new LogQueue();

void queue_message(LogLevel level, LogLevel configured, std::string_view text) {
  std::list<LogMessage> message{{level, configured, std::string(text)}};
  if (const BriefLock lock(&log_queue); !log_queue.is_closed && log_queue.waiting.size() < most_waiting_messages) {
    log_queue.waiting.splice(log_queue.waiting.end(), message);
  }
  if (!message.empty()) {
    if (level >= configured) {
      log_to_stderr(level, text);
    }
  } else if (!log_queue.has_messages.exchange(true)) {
    // If the interpreter has no room for the call, the next return from the runtime delivers the message.
    Py_AddPendingCall([](void* /*nothing*/) { return deliver_log_messages(), 0; }, nullptr);
  }
}

/// A handler gives up the GIL to write, and exit ends a daemon thread that asks for it again. See `take_gil`.
[[gnu::noinline]] PyObject* call_emit(const LogMessage& message) {
  try {
    return PyObject_CallFunction(
        log_queue.emit, "iiN", static_cast<int>(message.level), static_cast<int>(message.configured),
        PyUnicode_DecodeUTF8(message.text.data(), std::ssize(message.text), "backslashreplace"));
  } catch (...) {
    while (true) {
      pause();
    }
  }
}

void close_log_queue() {
  {
    const BriefLock lock(&log_queue);
    log_queue.is_closed = true;
  }
  deliver_log_messages();
}

}  // namespace

Config logging_to_python(Config config) {
  const LogLevel configured = config.log_level;
  // A logger's level can change at any time, so it is the one to judge the lesser messages.
  config.log_level = configured <= LogLevel::warning ? LogLevel::debug : configured;
  config.log_callback = [configured](LogLevel level, std::string_view text) { queue_message(level, configured, text); };
  return config;
}

void deliver_log_messages() noexcept {
  if (!log_queue.has_messages.load(std::memory_order_relaxed)) {
    return;
  }
  log_queue.has_messages = false;
  std::list<LogMessage> messages;
  {
    const BriefLock lock(&log_queue);
    messages.swap(log_queue.waiting);
  }
  const nb::error_scope pending_exception;
  bool was_interrupted = false;
  for (const LogMessage& message : messages) {
    if (message.generation != fork_generation() || nb::steal(call_emit(message)).is_valid()) {
      continue;
    }
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) {
      was_interrupted = true;
      PyErr_Clear();
    } else {
      PyErr_WriteUnraisable(log_queue.emit);
    }
  }
  // Nothing can be raised from here, so Ctrl-C is pressed again.
  if (was_interrupted) {
    PyErr_SetInterrupt();
  }
}

void bind_logging() {
  log_queue.emit = nb::object(nb::module_::import_("tenon._logging").attr("emit")).release().ptr();
  // `logging` has registered its own shutdown by now, which so comes after this.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(close_log_queue));
}

}  // namespace tenon::python
