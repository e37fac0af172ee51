// The tables through which the host uses FOO's memory, streams, events and capture, and shares them with an app.
#include <cstring>
#include <utility>

#include "backend.hpp"
#include "simulator.hpp"
#include "tenon/abi/interop.h"

// The ABI leaves these three to the backend.
struct tenon_stream : foo::Stream {
  using Stream::Stream;
};
struct tenon_event {
  std::shared_future<void> reached;
};
struct tenon_recording {
  foo::Recording commands;
};

namespace foo {
namespace {

using kit::guard;

std::uint32_t count_devices(void* backend) { return Backend::of(backend).device_count; }

tenon_status allocate_buffer(void* /*backend*/, std::uint32_t /*device*/, std::uint64_t bytes, tenon_buffer** buffer,
                             tenon_error* error) {
  return guard(error, [&] { *buffer = allocate(bytes); });
}

void free_buffer(void* /*backend*/, std::uint32_t /*device*/, tenon_buffer* buffer) { release(buffer); }

tenon_status upload(void* backend, tenon_stream* stream, tenon_buffer* target, std::uint64_t offset, const void* source,
                    std::uint64_t bytes, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::uploads);
  return guard(error, [&] { stream->enqueue([=] { std::memcpy(device_memory(target, offset), source, bytes); }); });
}

tenon_status download(void* backend, tenon_stream* stream, void* target, tenon_buffer* source, std::uint64_t offset,
                      std::uint64_t bytes, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::downloads);
  return guard(error, [&] { stream->enqueue([=] { std::memcpy(target, device_memory(source, offset), bytes); }); });
}

tenon_status copy(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t target_offset,
                  tenon_buffer* source, std::uint64_t source_offset, std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    stream->enqueue(
        [=] { std::memcpy(device_memory(target, target_offset), device_memory(source, source_offset), bytes); });
  });
}

tenon_status create_stream(void* backend, std::uint32_t device, tenon_stream** stream, tenon_error* error) {
  return guard(error, [&] { *stream = new tenon_stream(device, Backend::of(backend).latency); });
}

void destroy_stream(void* /*backend*/, tenon_stream* stream) { delete stream; }

void* native_stream(void* /*backend*/, tenon_stream* stream) { return static_cast<foo_stream*>(stream); }

tenon_status wait_for_stream(void* backend, tenon_stream* stream, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::host_waits);
  return guard(error, [&] { stream->wait(); });
}

tenon_status create_event(void* /*backend*/, std::uint32_t /*device*/, tenon_event** event, tenon_error* error) {
  return guard(error, [&] { *event = new tenon_event(); });
}

void destroy_event(void* /*backend*/, tenon_event* event) { delete event; }

tenon_status record_event(void* /*backend*/, tenon_event* event, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] { event->reached = stream->mark(); });
}

void wait_until(const std::shared_future<void>& reached) {
  if (reached.valid()) {
    reached.wait();
  }
}

tenon_status queue_wait(void* /*backend*/, tenon_stream* stream, tenon_event* event, tenon_error* error) {
  return guard(error, [&] { stream->enqueue([reached = event->reached] { wait_until(reached); }); });
}

tenon_status wait_for_event(void* backend, tenon_event* event, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::host_waits);
  return guard(error, [&] { wait_until(event->reached); });
}

tenon_status begin_capture(void* backend, tenon_stream* stream, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::captures);
  return guard(error, [&] { stream->begin_capture(); });
}

tenon_status end_capture(void* /*backend*/, tenon_stream* stream, tenon_recording** recording, tenon_error* error) {
  return guard(error, [&] {
    // This comes first, since the capture must end even if the rest fails.
    Recording commands = stream->end_capture();
    *recording = new tenon_recording{std::move(commands)};
  });
}

tenon_status replay(void* backend, tenon_stream* stream, tenon_recording* recording, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::replays);
  return guard(error, [&] {
    stream->enqueue([recording] {
      for (const Command& command : recording->commands) {
        command();
      }
    });
  });
}

void destroy_recording(void* /*backend*/, tenon_recording* recording) { delete recording; }

tenon_status import_memory(void* /*backend*/, std::uint32_t /*device*/, void* address, std::uint64_t bytes,
                           tenon_buffer** buffer, tenon_error* error) {
  return guard(error, [&] {
    if (!is_allocated(address, bytes)) {
      kit::invalid("they are not all device memory");
    }
    *buffer = static_cast<tenon_buffer*>(address);
  });
}

void* address_of(void* /*backend*/, std::uint32_t /*device*/, tenon_buffer* buffer) { return buffer; }

tenon_stream* from_native(void* stream) { return static_cast<tenon_stream*>(static_cast<foo_stream*>(stream)); }

tenon_status record_app_event(void* backend, tenon_event* event, void* stream, tenon_error* error) {
  return record_event(backend, event, from_native(stream), error);
}

tenon_status queue_app_wait(void* backend, void* stream, tenon_event* event, tenon_error* error) {
  return queue_wait(backend, from_native(stream), event, error);
}

std::int32_t is_reached(void* /*backend*/, tenon_event* event) {
  return !event->reached.valid() || event->reached.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? 1
                                                                                                                  : 0;
}

tenon_status wait_for_device(void* backend, std::uint32_t device, tenon_error* error) {
  Backend::of(backend).count(&foo_counters::host_waits);
  return guard(error, [&] { wait_for_streams(device); });
}

/// DLPack's kDLExtDev. FOO has no default stream, so an app that lends none is served by waiting.
constexpr std::int64_t dlpack_unlisted = 12;
constexpr tenon_interop_api interop{sizeof interop, dlpack_unlisted,  nullptr,        import_memory, nullptr,
                                    address_of,     record_app_event, queue_app_wait, is_reached,    wait_for_device};
constexpr tenon_memory_api memory{sizeof memory, count_devices, allocate_buffer, free_buffer, upload, download, copy};
constexpr tenon_streams_api streams{sizeof streams, create_stream, destroy_stream, native_stream, wait_for_stream,
                                    create_event,   destroy_event, record_event,   queue_wait,    wait_for_event};
constexpr tenon_capture_api capture{sizeof capture, begin_capture, end_capture, replay, destroy_recording};

}  // namespace

void add_device_extensions(Backend& backend) {
  backend.add_extension(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &memory);
  backend.add_extension(TENON_STREAMS_EXTENSION, TENON_STREAMS_VERSION, &streams);
  backend.add_extension(TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION, &capture);
  backend.add_extension(TENON_INTEROP_EXTENSION, TENON_INTEROP_VERSION, &interop);
}

}  // namespace foo
