// Starts and ends traces, which may lie inside one another.
#include "tenon/trace.hpp"

#include <thread>

#include "core/eager/deferred/tracer.hpp"

namespace tenon {
namespace {

struct OpenTrace {
  std::weak_ptr<Tracer> tracer;
  bool was_deferring = false;
  OpenTrace* outer = nullptr;
};

/// This thread's innermost. One that ends out of turn, or on another thread, stays until those inside it end.
OpenTrace*& innermost_trace() {
  // It has no destructor, since a static Trace ends after the main thread's variables.
  thread_local OpenTrace* innermost = nullptr;
  while (innermost != nullptr && innermost->tracer.expired()) {
    const std::unique_ptr<OpenTrace> ended(innermost);
    thread_modes().is_deferring = ended->was_deferring;
    innermost = ended->outer;
  }
  return innermost;
}

}  // namespace

struct Trace::State {
  Tracer& open_tracer() const {
    if (std::this_thread::get_id() != thread) {
      invalid("a trace is used on the thread that made it");
    }
    if (!tracer) {
      invalid("the trace is finished");
    }
    return *tracer;
  }

  void end() {
    tracer.reset();
    innermost_trace();
  }

  std::shared_ptr<Tracer> tracer;
  std::thread::id thread = std::this_thread::get_id();
};

Tracer* Tracer::current() {
  const OpenTrace* trace = innermost_trace();
  return trace != nullptr ? trace->tracer.lock().get() : nullptr;
}

bool is_tracing() { return thread_modes().is_deferring && Tracer::current() != nullptr; }

Trace::Trace(const Device& device) : state_(std::make_unique<State>(std::make_shared<Tracer>(device))) {
  OpenTrace*& innermost = innermost_trace();
  innermost = new OpenTrace{state_->tracer, thread_modes().is_deferring, innermost};
  thread_modes().is_deferring = true;
}

Trace::~Trace() { state_->end(); }

Array Trace::input(std::string name, DType dtype, const std::vector<TraceSize>& shape) {
  return state_->open_tracer().add_input(std::move(name), dtype, shape);
}

void Trace::name(std::string name, const Array& array) { state_->open_tracer().name(std::move(name), array); }

Program Trace::finish(const std::vector<std::pair<std::string, Array>>& outputs) {
  Program program = state_->open_tracer().compile(outputs);
  state_->end();
  return program;
}

}  // namespace tenon
