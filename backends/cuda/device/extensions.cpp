// Each slot makes its device current first, since the host may call from any thread, and then gives the caller its own.
#include "device/extensions.hpp"

#include "device/device.hpp"
#include "tenon/abi/interop.h"

// The ABI leaves these to the backend. A tenon_stream is a Stream.
struct tenon_event {
  std::uint32_t device;
  tenon::cuda::OwnedEvent native;
};
struct tenon_recording {
  std::uint32_t device;
  tenon::cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
};

namespace tenon::cuda {
namespace {

template <typename Body>
tenon_status guard_device(tenon_error* error, const Body& body) {
  const kit::cuda::DeviceScope scope;
  return kit::guard(error, body);
}

/// On any other device, CUDA would first make a context.
template <typename Handle>
void destroy_on_its_device(void* /*backend*/, Handle* handle) {
  static_cast<void>(regardless_of_entry(handle->device, [&] {
    delete handle;
    return cudaSuccess;
  }));
}

std::byte* at(tenon_buffer* buffer, std::uint64_t offset) { return reinterpret_cast<std::byte*>(buffer) + offset; }

Stream& stream_at(tenon_stream* stream) { return *reinterpret_cast<Stream*>(stream); }

std::uint32_t count_devices(void* backend) { return Backend::of(backend).device_count(); }

tenon_status allocate(void* backend, std::uint32_t device, std::uint64_t bytes, tenon_buffer** buffer,
                      tenon_error* error) {
  return guard_device(
      error, [&] { *buffer = reinterpret_cast<tenon_buffer*>(Backend::of(backend).device(device).allocate(bytes)); });
}

void free_buffer(void* /*backend*/, std::uint32_t device, tenon_buffer* buffer) {
  Device::open(device).free(at(buffer, 0));
}

tenon_status upload(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t offset,
                    const void* source, std::uint64_t bytes, tenon_error* error) {
  return guard_device(error, [&] {
    stream_at(stream).enter();
    stream_at(stream).staging().upload(at(target, offset), static_cast<const std::byte*>(source), bytes);
  });
}

tenon_status download(void* /*backend*/, tenon_stream* stream, void* target, tenon_buffer* source, std::uint64_t offset,
                      std::uint64_t bytes, tenon_error* error) {
  return guard_device(error, [&] {
    stream_at(stream).enter();
    stream_at(stream).staging().download(static_cast<std::byte*>(target), at(source, offset), bytes);
  });
}

tenon_status copy(void* /*backend*/, tenon_stream* stream, tenon_buffer* target, std::uint64_t target_offset,
                  tenon_buffer* source, std::uint64_t source_offset, std::uint64_t bytes, tenon_error* error) {
  return guard_device(error, [&] {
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
  return guard_device(
      error, [&] { *stream = reinterpret_cast<tenon_stream*>(&Backend::of(backend).device(number).borrow_stream()); });
}

void destroy_stream(void* /*backend*/, tenon_stream* stream) {
  Device::open(stream_at(stream).device()).give_back(stream_at(stream));
}

void* native_stream(void* /*backend*/, tenon_stream* stream) { return stream_at(stream).native(); }

tenon_status wait_for_stream(void* /*backend*/, tenon_stream* stream, tenon_error* error) {
  return guard_device(error, [&] { stream_at(stream).wait(); });
}

tenon_status create_event(void* /*backend*/, std::uint32_t device, tenon_event** event, tenon_error* error) {
  return guard_device(error, [&] {
    use_device(device);
    *event = new tenon_event{device, make_event()};
  });
}

tenon_status record_event(void* /*backend*/, tenon_event* event, tenon_stream* stream, tenon_error* error) {
  return guard_device(error, [&] {
    cudaStream_t native = stream_at(stream).enter();
    stream_at(stream).staging().finish_in_stream();
    check(cudaEventRecord(event->native.get(), native), "cudaEventRecord");
  });
}

tenon_status queue_wait(void* /*backend*/, tenon_stream* stream, tenon_event* event, tenon_error* error) {
  return guard_device(error, [&] {
    check(cudaStreamWaitEvent(stream_at(stream).enter(), event->native.get(), 0), "cudaStreamWaitEvent");
  });
}

tenon_status wait_for_event(void* /*backend*/, tenon_event* event, tenon_error* error) {
  return guard_device(error, [&] {
    check(regardless_of_entry(event->device, [&] { return cudaEventSynchronize(event->native.get()); }),
          "cudaEventSynchronize");
  });
}

/// In this mode, other threads stay free to allocate and to wait.
tenon_status begin_capture(void* /*backend*/, tenon_stream* stream, tenon_error* error) {
  return guard_device(error, [&] {
    check(cudaStreamBeginCapture(stream_at(stream).enter(), cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
  });
}

tenon_status end_capture(void* /*backend*/, tenon_stream* stream, tenon_recording** recording, tenon_error* error) {
  return guard_device(error, [&] {
    cudaGraph_t graph = nullptr;
    const Stream& capturing = stream_at(stream);
    check(regardless_of_entry(capturing.device(), [&] { return cudaStreamEndCapture(capturing.native(), &graph); }),
          "cudaStreamEndCapture");
    const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
    auto made = std::make_unique<tenon_recording>(capturing.device());
    use_device(capturing.device());
    cudaGraphExec_t runnable = nullptr;
    check(cudaGraphInstantiate(&runnable, graph, 0), "cudaGraphInstantiate");
    made->graph.reset(runnable);
    *recording = made.release();
  });
}

tenon_status replay(void* /*backend*/, tenon_stream* stream, tenon_recording* recording, tenon_error* error) {
  return guard_device(
      error, [&] { check(cudaGraphLaunch(recording->graph.get(), stream_at(stream).enter()), "cudaGraphLaunch"); });
}

tenon_status import_memory(void* backend, std::uint32_t device, void* address, std::uint64_t bytes,
                           tenon_buffer** buffer, tenon_error* error) {
  return guard_device(error, [&] {
    use_device(Backend::of(backend).device(device).number());
    for (const std::uint64_t offset : {std::uint64_t{0}, bytes - 1}) {
      cudaPointerAttributes memory{};
      check(cudaPointerGetAttributes(&memory, static_cast<std::byte*>(address) + offset), "cudaPointerGetAttributes");
      if (memory.type != cudaMemoryTypeDevice && memory.type != cudaMemoryTypeManaged) {
        kit::invalid("they are not all device memory");
      }
      if (memory.device != static_cast<int>(device)) {
        kit::invalid("they are on device ", memory.device);
      }
    }
    *buffer = static_cast<tenon_buffer*>(address);
  });
}

void* address_of(void* /*backend*/, std::uint32_t /*device*/, tenon_buffer* buffer) { return buffer; }

/// An event would draw the backend's stream into the app's capture.
cudaStream_t enter_app_stream(const tenon_event& event, void* stream) {
  use_device(event.device);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "cudaStreamIsCapturing");
  if (status != cudaStreamCaptureStatusNone) {
    kit::invalid("the stream is being captured, and Tenon's calls cannot be part of an app's graph");
  }
  return static_cast<cudaStream_t>(stream);
}

tenon_status record_app_event(void* /*backend*/, tenon_event* event, void* stream, tenon_error* error) {
  return guard_device(
      error, [&] { check(cudaEventRecord(event->native.get(), enter_app_stream(*event, stream)), "cudaEventRecord"); });
}

tenon_status queue_app_wait(void* /*backend*/, void* stream, tenon_event* event, tenon_error* error) {
  return guard_device(error, [&] {
    check(cudaStreamWaitEvent(enter_app_stream(*event, stream), event->native.get(), 0), "cudaStreamWaitEvent");
  });
}

std::int32_t is_reached(void* /*backend*/, tenon_event* event) {
  const cudaError_t status = regardless_of_entry(event->device, [&] { return cudaEventQuery(event->native.get()); });
  // "Not ready" is no fault for the next check of a launch to find.
  static_cast<void>(cudaGetLastError());
  return status == cudaSuccess ? 1 : 0;
}

tenon_status wait_for_device(void* /*backend*/, std::uint32_t device, tenon_error* error) {
  return guard_device(error, [&] {
    use_device(device);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  });
}

constexpr std::int64_t dlpack_cuda = 2;
const tenon_interop_api interop{sizeof interop, dlpack_cuda,      cudaStreamLegacy, import_memory, nullptr,
                                address_of,     record_app_event, queue_app_wait,   is_reached,    wait_for_device};

constexpr tenon_memory_api memory{sizeof memory, count_devices, allocate, free_buffer, upload, download, copy};
constexpr tenon_streams_api streams{sizeof streams,
                                    create_stream,
                                    destroy_stream,
                                    native_stream,
                                    wait_for_stream,
                                    create_event,
                                    destroy_on_its_device<tenon_event>,
                                    record_event,
                                    queue_wait,
                                    wait_for_event};
constexpr tenon_capture_api capture{sizeof capture, begin_capture, end_capture, replay,
                                    destroy_on_its_device<tenon_recording>};

}  // namespace

Fault* fault_of(const kit::Call& call) {
  return Device::open(call.raw()->device).stream(call.stream<CUstream_st>()).fault();
}

void add_memory_and_streams(Backend& backend) {
  backend.add_extension(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &memory);
  backend.add_extension(TENON_STREAMS_EXTENSION, TENON_STREAMS_VERSION, &streams);
  backend.add_extension(TENON_INTEROP_EXTENSION, TENON_INTEROP_VERSION, &interop);
}

void add_capture(Backend& backend) { backend.add_extension(TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION, &capture); }

}  // namespace tenon::cuda
