#include "core/memory/stream.hpp"

#include "core/loader/abi_tables.hpp"
#include "core/loader/supervisor.hpp"
#include "core/memory/app_streams.hpp"

namespace tenon {
namespace {

/// No plan has an event of this number.
constexpr std::size_t event_for_apps = static_cast<std::size_t>(-1);

template <typename Slot>
void call_device(const Backend& backend, const char* action, const Slot& slot) {
  backend.require_usable();
  try {
    call_plugin(slot);
  } catch (const Error& fault) {
    // A driver may allocate only when a buffer is first used.
    note_kernel_failure(backend, fault.what());
    throw located(fmt::format("{} failed to {}", backend.name, action), fault);
  }
}

}  // namespace

Event::Event(const Backend& backend) : backend_(backend) {
  if (backend.streams.create_event != nullptr) {
    call_device(backend, "create an event", [&](tenon_error* error) {
      return backend.streams.create_event(backend.instance, backend.device, &event_, error);
    });
  }
}

Event::~Event() {
  if (event_ != nullptr && !backend_.is_inherited()) {
    backend_.streams.destroy_event(backend_.instance, event_);
  }
}

void Event::wait() const {
  if (backend_.streams.wait_for_event != nullptr) {
    call_device(backend_, "finish its work",
                [&](tenon_error* error) { return backend_.streams.wait_for_event(backend_.instance, event_, error); });
  }
}

void Event::record_on(void* app_stream) {
  call_device(backend_, "wait for the app's stream", [&](tenon_error* error) {
    return backend_.interop.record_event(backend_.instance, event_, app_stream, error);
  });
}

void wait_for_device(const Backend& backend) {
  call_device(backend, "finish its work", [&](tenon_error* error) {
    return backend.interop.wait_for_device(backend.instance, backend.device, error);
  });
}

template <typename Slot>
void Stream::call(const char* action, const Slot& slot) const {
  call_device(backend_, action, slot);
}

Stream::Stream(const Backend& backend, Listener on_idle) : backend_(backend), on_idle_(std::move(on_idle)) {
  backend.begin_use();
  if (backend.streams.create_stream != nullptr) {
    call("create a stream", [&](tenon_error* error) {
      return backend.streams.create_stream(backend.instance, backend.device, &stream_, error);
    });
    native_ = backend.streams.native_stream(backend.instance, stream_);
  }
}

Stream::~Stream() {
  if (stream_ != nullptr && !backend_.is_inherited()) {
    backend_.streams.destroy_stream(backend_.instance, stream_);
  }
}

void Stream::copy(const tenon_tensor& source, const tenon_tensor& target, std::size_t bytes) {
  if (bytes == 0) {
    return;
  }
  is_busy_ = stream_ != nullptr;
  const tenon_memory_api& memory = backend_.memory;
  call("copy a tensor", [&](tenon_error* error) {
    if (source.buffer == nullptr) {
      return memory.upload(backend_.instance, stream_, target.buffer, target.offset, source.data, bytes, error);
    }
    if (target.buffer == nullptr) {
      return memory.download(backend_.instance, stream_, target.data, source.buffer, source.offset, bytes, error);
    }
    return memory.copy(backend_.instance, stream_, target.buffer, target.offset, source.buffer, source.offset, bytes,
                       error);
  });
}

void Stream::follow(Stream& other) {
  if (!other.is_busy_) {
    return;
  }
  Event event(other.backend_);
  other.record(event);
  follow(event);
}

void Stream::follow(const Event& event) {
  is_busy_ = true;
  call("wait for an event", [&](tenon_error* error) {
    return backend_.streams.queue_wait(backend_.instance, stream_, event.event_, error);
  });
}

void Stream::follow_app() {
  if (void* theirs = app_stream(backend_)) {
    Event& reached = event(event_for_apps);
    reached.record_on(theirs);
    follow(reached);
  }
}

void Stream::lead(void* app_stream) {
  if (!is_busy_) {
    return;
  }
  Event& reached = event(event_for_apps);
  record(reached);
  call("hold up the app's stream", [&](tenon_error* error) {
    return backend_.interop.queue_wait(backend_.instance, app_stream, reached.event_, error);
  });
}

void Stream::record(Event& event) {
  if (stream_ != nullptr) {
    call("record an event", [&](tenon_error* error) {
      return backend_.streams.record_event(backend_.instance, event.event_, stream_, error);
    });
  }
}

Event& Stream::event(std::size_t number) { return events_.try_emplace(number, backend_).first->second; }

void Stream::wait() {
  if (stream_ == nullptr) {
    return;
  }
  is_busy_ = false;
  try {
    call("finish its work",
         [&](tenon_error* error) { return backend_.streams.wait_for_stream(backend_.instance, stream_, error); });
  } catch (const Error& fault) {
    if (on_idle_) {
      on_idle_(&fault);
    }
    throw;
  }
  if (on_idle_) {
    on_idle_(nullptr);
  }
}

void Stream::drain() noexcept {
  ErrorSink ignored;
  kit::guard(&ignored, [&] { wait(); });
}

void Stream::begin_capture() {
  call("begin a capture",
       [&](tenon_error* error) { return backend_.capture.begin(backend_.instance, stream_, error); });
}

Stream::Recording Stream::end_capture() {
  tenon_recording* recording = nullptr;
  call("end a capture",
       [&](tenon_error* error) { return backend_.capture.end(backend_.instance, stream_, &recording, error); });
  return {recording, [&backend = backend_](tenon_recording* ended) {
            if (!backend.is_inherited()) {
              backend.capture.destroy(backend.instance, ended);
            }
          }};
}

void Stream::replay(const Recording& recording) {
  is_busy_ = true;
  call("replay a capture",
       [&](tenon_error* error) { return backend_.capture.replay(backend_.instance, stream_, recording.get(), error); });
}

}  // namespace tenon
