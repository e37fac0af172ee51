// Each slot makes its device current first, since the host may call from any thread.
#include "device/extensions.hpp"

#include "device/device.hpp"
#include "tenon/abi/devices.h"

// The ABI leaves these to the backend. A tenon_stream is a Stream.
struct tenon_event {
  std::uint32_t device;
  tenon::cuda::OwnedEvent native;
};
struct tenon_recording {
  tenon::cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
};

namespace tenon::cuda {
namespace {

using kit::guard;

std::byte* at(tenon_buffer* buffer, std::uint64_t offset) { return reinterpret_cast<std::byte*>(buffer) + offset; }

Stream& stream_at(tenon_stream* stream) { return *reinterpret_cast<Stream*>(stream); }

std::uint32_t count_devices(void* backend) { return Backend::of(backend).device_count(); }

tenon_status allocate(void* backend, std::uint32_t device, std::uint64_t bytes, tenon_buffer** buffer,
                      tenon_error* error) {
  return guard(error,
               [&] { *buffer = reinterpret_cast<tenon_buffer*>(Backend::of(backend).device(device).allocate(bytes)); });
}

void free_buffer(void* /*backend*/, std::uint32_t device, tenon_buffer* buffer) {
  Device::open(device).free(at(buffer, 0));
}

tenon_status upload(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t offset,
                    const void* source, std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    stream_at(stream).enter();
    stream_at(stream).staging().upload(at(target, offset), static_cast<const std::byte*>(source), bytes);
  });
}

tenon_status download(void* /*backend*/, tenon_stream* stream, void* target, tenon_buffer* source, std::uint64_t offset,
                      std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    stream_at(stream).enter();
    stream_at(stream).staging().download(static_cast<std::byte*>(target), at(source, offset), bytes);
  });
}

tenon_status copy(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t target_offset,
                  tenon_buffer* source, std::uint64_t source_offset, std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    cudaStream_t native = stream_at(stream).enter();
    cudaPointerAttributes origin{};
    check(cudaPointerGetAttributes(&origin, source), "cudaPointerGetAttributes");
    const auto device = static_cast<int>(stream_at(stream).device());
    std::byte* to = at(target, target_offset);
    const std::byte* from = at(source, source_offset);
    if (origin.device == device) {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, native), "cudaMemcpyAsync");
    } else {
      check(cudaMemcpyPeerAsync(to, device, from, origin.device, bytes, native), "cudaMemcpyPeerAsync");
    }
  });
}

tenon_status create_stream(void* backend, std::uint32_t number, tenon_stream** stream, tenon_error* error) {
  return guard(
      error, [&] { *stream = reinterpret_cast<tenon_stream*>(&Backend::of(backend).device(number).borrow_stream()); });
}

void destroy_stream(void* /*backend*/, tenon_stream* stream) {
  Device::open(stream_at(stream).device()).give_back(stream_at(stream));
}

void* native_stream(void* /*backend*/, tenon_stream* stream) { return stream_at(stream).native(); }

tenon_status wait_for_stream(void* /*backend*/, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] { stream_at(stream).wait(); });
}

tenon_status create_event(void* /*backend*/, std::uint32_t device, tenon_event** event, tenon_error* error) {
  return guard(error, [&] {
    use_device(device);
    *event = new tenon_event{device, make_event()};
  });
}

void destroy_event(void* /*backend*/, tenon_event* event) { delete event; }

tenon_status record_event(void* /*backend*/, tenon_event* event, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] {
    cudaStream_t native = stream_at(stream).enter();
    stream_at(stream).staging().finish_in_stream();
    check(cudaEventRecord(event->native.get(), native), "cudaEventRecord");
  });
}

tenon_status queue_wait(void* /*backend*/, tenon_stream* stream, tenon_event* event, tenon_error* error) {
  return guard(error, [&] {
    check(cudaStreamWaitEvent(stream_at(stream).enter(), event->native.get(), 0), "cudaStreamWaitEvent");
  });
}

tenon_status wait_for_event(void* /*backend*/, tenon_event* event, tenon_error* error) {
  return guard(error, [&] {
    check(regardless_of_entry(event->device, [&] { return cudaEventSynchronize(event->native.get()); }),
          "cudaEventSynchronize");
  });
}

/// In this mode, other threads stay free to allocate and to wait.
tenon_status begin_capture(void* /*backend*/, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] {
    check(cudaStreamBeginCapture(stream_at(stream).enter(), cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
  });
}

tenon_status end_capture(void* /*backend*/, tenon_stream* stream, tenon_recording** recording, tenon_error* error) {
  return guard(error, [&] {
    cudaGraph_t graph = nullptr;
    const Stream& capturing = stream_at(stream);
    check(regardless_of_entry(capturing.device(), [&] { return cudaStreamEndCapture(capturing.native(), &graph); }),
          "cudaStreamEndCapture");
    const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
    auto made = std::make_unique<tenon_recording>();
    cudaGraphExec_t runnable = nullptr;
    check(cudaGraphInstantiate(&runnable, graph, 0), "cudaGraphInstantiate");
    made->graph.reset(runnable);
    *recording = made.release();
  });
}

tenon_status replay(void* /*backend*/, tenon_stream* stream, tenon_recording* recording, tenon_error* error) {
  return guard(error,
               [&] { check(cudaGraphLaunch(recording->graph.get(), stream_at(stream).enter()), "cudaGraphLaunch"); });
}

void destroy_recording(void* /*backend*/, tenon_recording* recording) { delete recording; }

constexpr tenon_memory_api memory{sizeof memory, count_devices, allocate, free_buffer, upload, download, copy};
constexpr tenon_streams_api streams{sizeof streams, create_stream, destroy_stream, native_stream, wait_for_stream,
                                    create_event,   destroy_event, record_event,   queue_wait,    wait_for_event};
constexpr tenon_capture_api capture{sizeof capture, begin_capture, end_capture, replay, destroy_recording};

}  // namespace

Fault* fault_of(const kit::Call& call) {
  return Device::open(call.raw()->device).stream(call.stream<CUstream_st>()).fault();
}

void add_memory_and_streams(Backend& backend) {
  backend.add_extension(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &memory);
  backend.add_extension(TENON_STREAMS_EXTENSION, TENON_STREAMS_VERSION, &streams);
}

void add_capture(Backend& backend) { backend.add_extension(TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION, &capture); }

}  // namespace tenon::cuda
