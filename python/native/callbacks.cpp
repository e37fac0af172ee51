// A thread that holds the GIL must never wait for a task, since the task may be waiting for the GIL.
#include "python/native/callbacks.hpp"

#include <atomic>
#include <chrono>
#include <thread>

#include "core/engine/process.hpp"
#include "python/native/bridge.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::python {
namespace {

bool allows_callbacks = false;
std::atomic<bool> are_callbacks_over = false;
std::atomic<int> running_callbacks = 0;

class RunningCallback {
 public:
  RunningCallback() { ++running_callbacks; }
  RunningCallback(const RunningCallback&) = delete;
  RunningCallback& operator=(const RunningCallback&) = delete;
  ~RunningCallback() { --running_callbacks; }
};

/// The garbage collector can end a runtime, which waits for its tasks.
void wait_without_gil(const std::function<void()>& wait) {
  std::optional<Unlocked> unlocked;
  if (!are_callbacks_over && PyGILState_Check() != 0) {
    unlocked.emplace();
  }
  wait();
}

Error as_error(const nb::python_error& raised) {
  if (raised.matches(PyExc_KeyboardInterrupt)) {
    PyErr_SetInterrupt();  // It is raised again once the call has returned to Python.
    return {Status::failed, "interrupted"};
  }
  const bool is_invalid = raised.matches(nb::module_::import_("tenon._errors").attr("InvalidError"));
  return {is_invalid ? Status::invalid : Status::failed, nb::cast<std::string>(nb::str(raised.value()))};
}

}  // namespace

void allow_callbacks() {
  if (std::exchange(allows_callbacks, true)) {
    return;
  }
  Process::wrap_waits(wait_without_gil);
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(Process::pause, WithoutGil()),
      nb::arg("after_in_child") = nb::cpp_function([] { running_callbacks = 0; }));
}

void call_python(const std::function<void()>& body) {
  const RunningCallback running;
  if (are_callbacks_over) {
    failed("Python is exiting, so an operator that is written in it can no longer run");
  }
  const nb::gil_scoped_acquire gil;
  try {
    body();
  } catch (const nb::python_error& raised) {
    throw as_error(raised);
  }
}

void finish_callbacks() {
  if (!allows_callbacks) {
    return;
  }
  const Unlocked unlocked;
  Process::pause();
  are_callbacks_over = true;
  Process::resume();
  // A daemon thread may be running a Program.
  while (running_callbacks > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace tenon::python
