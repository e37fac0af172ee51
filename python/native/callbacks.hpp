// Lets the runtime's threads call Python, without a deadlock at a fork, at exit or when a runtime ends.
#pragma once

#include <functional>

namespace tenon::python {

/// Call it, with the GIL, before the first `call_python`. Until then no task needs the GIL, and nothing is paid for it.
void allow_callbacks();

/// Runs the body with the GIL, on any thread. A Python exception becomes an Error with its text.
void call_python(const std::function<void()>& body);

/// For the interpreter's exit, with the GIL: finishes the calls that are queued, and fails any later callback.
void finish_callbacks();

}  // namespace tenon::python
