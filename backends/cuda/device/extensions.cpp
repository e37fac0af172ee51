// Each slot makes its device current first, since the host may call from any thread.
#include "device/extensions.hpp"

#include "device/device.hpp"
#include "device/staging.hpp"
#include "tenon/abi/devices.h"

// The ABI leaves these three to the backend.
struct tenon_stream {
  explicit tenon_stream(tenon::cuda::Device& owner)
      : device(owner), native(tenon::cuda::make_stream()), staging(native.get()) {
    device.add_stream(native.get());
  }
  ~tenon_stream() { device.remove_stream(native.get()); }

  /// Makes the device current.
  cudaStream_t enter() const {
    tenon::cuda::use_device(device.number());
    return native.get();
  }

  tenon::cuda::Device& device;
  tenon::cuda::OwnedStream native;
  tenon::cuda::Staging staging;
};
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

std::uint32_t count_devices(void* backend) { return Backend::of(backend).device_count(); }

tenon_status allocate(void* backend, std::uint32_t device, std::uint64_t bytes, tenon_buffer** buffer,
                      tenon_error* error) {
  return guard(error,
               [&] { *buffer = reinterpret_cast<tenon_buffer*>(Backend::of(backend).device(device).allocate(bytes)); });
}

void free_buffer(void* backend, std::uint32_t device, tenon_buffer* buffer) {
  Backend::of(backend).device(device).free(at(buffer, 0));
}

tenon_status upload(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t offset,
                    const void* source, std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    stream->enter();
    stream->staging.upload(at(target, offset), static_cast<const std::byte*>(source), bytes);
  });
}

tenon_status download(void* /*backend*/, tenon_stream* stream, void* target, tenon_buffer* source, std::uint64_t offset,
                      std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    stream->enter();
    stream->staging.download(static_cast<std::byte*>(target), at(source, offset), bytes);
  });
}

tenon_status copy(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t target_offset,
                  tenon_buffer* source, std::uint64_t source_offset, std::uint64_t bytes, tenon_error* error) {
  return guard(error, [&] {
    cudaStream_t native = stream->enter();
    cudaPointerAttributes origin{};
    check(cudaPointerGetAttributes(&origin, source), "cudaPointerGetAttributes");
    const auto device = static_cast<int>(stream->device.number());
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
  return guard(error, [&] {
    Device& device = Backend::of(backend).device(number);
    use_device(number);
    *stream = new tenon_stream(device);
  });
}

void destroy_stream(void* /*backend*/, tenon_stream* stream) { delete stream; }

void* native_stream(void* /*backend*/, tenon_stream* stream) { return stream->native.get(); }

tenon_status wait_for_stream(void* /*backend*/, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] {
    check(cudaStreamSynchronize(stream->enter()), "cudaStreamSynchronize");
    stream->device.fault(stream->native.get()).report();
  });
}

tenon_status create_event(void* /*backend*/, std::uint32_t device, tenon_event** event, tenon_error* error) {
  return guard(error, [&] {
    use_device(device);
    *event = new tenon_event{device, make_event()};
  });
}

void destroy_event(void* /*backend*/, tenon_event* event) { delete event; }

tenon_status record_event(void* /*backend*/, tenon_event* event, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] { check(cudaEventRecord(event->native.get(), stream->enter()), "cudaEventRecord"); });
}

tenon_status queue_wait(void* /*backend*/, tenon_stream* stream, tenon_event* event, tenon_error* error) {
  return guard(error,
               [&] { check(cudaStreamWaitEvent(stream->enter(), event->native.get(), 0), "cudaStreamWaitEvent"); });
}

tenon_status wait_for_event(void* /*backend*/, tenon_event* event, tenon_error* error) {
  return guard(error, [&] {
    use_device(event->device);
    check(cudaEventSynchronize(event->native.get()), "cudaEventSynchronize");
  });
}

/// In this mode, other threads stay free to allocate and to wait.
tenon_status begin_capture(void* /*backend*/, tenon_stream* stream, tenon_error* error) {
  return guard(error, [&] {
    check(cudaStreamBeginCapture(stream->enter(), cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  });
}

tenon_status end_capture(void* /*backend*/, tenon_stream* stream, tenon_recording** recording, tenon_error* error) {
  return guard(error, [&] {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream->enter(), &graph), "cudaStreamEndCapture");
    const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
    auto made = std::make_unique<tenon_recording>();
    cudaGraphExec_t runnable = nullptr;
    check(cudaGraphInstantiate(&runnable, graph, 0), "cudaGraphInstantiate");
    made->graph.reset(runnable);
    *recording = made.release();
  });
}

tenon_status replay(void* /*backend*/, tenon_stream* stream, tenon_recording* recording, tenon_error* error) {
  return guard(error, [&] { check(cudaGraphLaunch(recording->graph.get(), stream->enter()), "cudaGraphLaunch"); });
}

void destroy_recording(void* /*backend*/, tenon_recording* recording) { delete recording; }

constexpr tenon_memory_api memory{sizeof memory, count_devices, allocate, free_buffer, upload, download, copy};
constexpr tenon_streams_api streams{sizeof streams, create_stream, destroy_stream, native_stream, wait_for_stream,
                                    create_event,   destroy_event, record_event,   queue_wait,    wait_for_event};
constexpr tenon_capture_api capture{sizeof capture, begin_capture, end_capture, replay, destroy_recording};

}  // namespace

Fault* fault_of(const kit::Call& call) {
  return &Backend::of(call.raw()->backend).device(call.raw()->device).fault(call.stream<CUstream_st>());
}

void add_memory_and_streams(Backend& backend) {
  backend.add_extension(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &memory);
  backend.add_extension(TENON_STREAMS_EXTENSION, TENON_STREAMS_VERSION, &streams);
}

void add_capture(Backend& backend) { backend.add_extension(TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION, &capture); }

}  // namespace tenon::cuda
