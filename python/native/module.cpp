// The extension's entry, and its dealings with the interpreter. A worker needs the GIL only as callbacks.hpp has it.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <mutex>
#include <new>
#include <utility>

#include "core/graph/remedies.hpp"
#include "core/isolation/connection.hpp"
#include "core/observe/watch.hpp"
#include "core/os/threads.hpp"
#include "python/native/bridge.hpp"
#include "python/native/callbacks.hpp"
#include "tenon/cancellation.hpp"

namespace tenon::python {
namespace {

/// An object whose reference waits for a thread that holds the GIL.
struct Kept {
  PyObject* object;
  Kept* next = nullptr;
};

std::atomic<Kept*> dropped = nullptr;
std::atomic<bool> is_release_scheduled = false;
std::atomic<bool> is_exiting = false;

void release_dropped() {
  if (dropped.load(std::memory_order_relaxed) == nullptr) {
    return;
  }
  const nb::error_scope pending_exception;
  for (Kept* kept = dropped.exchange(nullptr); kept != nullptr;) {
    Py_DECREF(kept->object);
    delete std::exchange(kept, kept->next);
  }
}

void drop(Kept* kept) {
  kept->next = dropped.load();
  while (!dropped.compare_exchange_weak(kept->next, kept)) {
  }
  const auto release = [](void* /*nothing*/) {
    is_release_scheduled = false;
    release_dropped();
    return 0;
  };
  if (!is_exiting && !is_release_scheduled.exchange(true) && Py_AddPendingCall(release, nullptr) != 0) {
    is_release_scheduled = false;
  }
}

/// While the interpreter exits, it ends a daemon thread that asks for the GIL by unwinding it, which would abort the
/// process. Such a thread sleeps instead.
[[gnu::noinline]] void take_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) {
      pause();
    }
  }
}

/// A fork holds the GIL while it waits for the runtime's tasks, so no task may be waiting for the GIL then.
std::mutex signal_checks;

/// Leaves the exception of a handler set.
bool has_handler_raised(PyThreadState* thread) {
  const std::unique_lock lock(signal_checks, std::try_to_lock);
  if (!lock || !is_main_thread()) {
    return false;
  }
  take_gil(thread);
  const bool has_raised = PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  return has_raised;
}

PyObject* invalid_error = nullptr;
PyObject* unsupported_error = nullptr;
PyObject* failed_error = nullptr;

PyObject* exception_type(Status status) {
  switch (status) {
    case Status::invalid: return invalid_error;
    case Status::unsupported: return unsupported_error;
    default: return failed_error;
  }
}

void set_message(PyObject* type, const char* text) {
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace"));
  if (message.is_valid()) {
    PyErr_SetObject(type, message.ptr());
  }
}

void bind_interpreter(nb::module_& module) {
  const nb::module_ errors = nb::module_::import_("tenon._errors");
  invalid_error = nb::object(errors.attr("InvalidError")).release().ptr();
  unsupported_error = nb::object(errors.attr("UnsupportedError")).release().ptr();
  failed_error = nb::object(errors.attr("FailedError")).release().ptr();
  nb::register_exception_translator([](const std::exception_ptr& fault, void* /*payload*/) { set_exception(fault); });

  const nb::object before_fork = nb::cpp_function([] { signal_checks.lock(); }, WithoutGil());
  const nb::object after_fork = nb::cpp_function([] { signal_checks.unlock(); });
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = before_fork, nb::arg("after_in_parent") = after_fork, nb::arg("after_in_child") = after_fork);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    finish_callbacks();
    is_exiting = true;
  }));
  module.attr("version") = TENON_VERSION;
}

}  // namespace

Unlocked::~Unlocked() {
  take_gil(thread_);
  release_dropped();
  deliver_log_messages();
}

void interruptibly(const std::function<void()>& body) {
  thread_local std::deque<std::weak_ptr<StopSignal>> still_queued;
  PyThreadState* thread = PyThreadState_Get();
  // A short call never takes the GIL, for which it might have to queue.
  const Clock::time_point first_check = Clock::now() + std::chrono::milliseconds(10);
  bool is_interrupted = false;
  std::exception_ptr fault;
  {
    const Unlocked unlocked;
    const Cancellation cancellation(
        [&] { return is_interrupted = Clock::now() >= first_check && has_handler_raised(thread); });
    while (!still_queued.empty() && still_queued.back().expired()) {
      still_queued.pop_back();
    }
    while (!still_queued.empty() && still_queued.front().expired()) {
      still_queued.pop_front();
    }
    still_queued.push_back(thread_watch()->signals.back());
    try {
      body();
    } catch (...) {
      fault = std::current_exception();
    }
  }
  if (is_interrupted) {
    for (const std::weak_ptr<StopSignal>& queued : std::exchange(still_queued, {})) {
      if (const std::shared_ptr<StopSignal> signal = queued.lock()) {
        signal->raise();
      }
    }
    interrupt_unwatched_requests();
    CallStamp::advance();
    throw nb::python_error();
  }
  if (fault) {
    std::rethrow_exception(fault);
  }
}

std::shared_ptr<void> keep(nb::handle object) { return {new Kept{object.inc_ref().ptr()}, drop}; }

void set_exception(const std::exception_ptr& fault) noexcept {
  try {
    std::rethrow_exception(fault);
  } catch (nb::python_error& raised) {
    raised.restore();
  } catch (const Error& error) {
    set_message(exception_type(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    set_message(failed_error, "out of memory");
  } catch (const std::exception& other) {
    set_message(failed_error, other.what());
  } catch (...) {
    set_message(failed_error, "an unknown exception was thrown");
  }
}

}  // namespace tenon::python

NB_MODULE(_native, module) {
  using namespace tenon::python;
  // The default runtime, and whatever a daemon thread holds, outlive the module.
  nb::set_leak_warnings(false);
  tenon::set_frontend(tenon::Frontend::python);
  bind_interpreter(module);
  bind_logging();
  bind_awaiting(module);
  bind_memory(module);
  bind_device_memory(module);
  bind_maps(module);
  bind_programs(module);
  bind_tensor_type(module);
  bind_calls(module);
  bind_custom_ops(module);
}
