// The CUDA runtime: devices, memory, streams, events and graphs.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "machine.hpp"

using tenon::simulation::Work;

struct CUevent_st {
  int device;
  bool is_timed;
  /// It stands for this many pieces of the stream's work.
  cudaStream_t stream = nullptr;
  std::uint64_t position = 0;
};
struct CUgraph_st {
  int device;
  std::vector<Work> work;
};
struct CUgraphExec_st {
  CUgraph_st graph;
};
struct CUmemPoolHandle_st {
  int device;
};

namespace tenon::simulation {
namespace {

constexpr int device_count = 2;
/// Like some virtual GPUs.
constexpr int device_without_pools = 1;
constexpr int pinned = -1;
constexpr std::size_t device_bytes = std::size_t{1} << 31U;

struct Allocation {
  int device;
  std::size_t bytes;
};
struct Machine {
  std::recursive_mutex mutex;
  std::map<std::uintptr_t, Allocation> allocations;
  std::set<cudaStream_t> streams;
  std::vector<cudaStream_t> destroyed_streams;
  std::array<cudaStream_t, device_count> legacy_streams{};
  Counts counts;
};

Machine& machine() {
  static auto* const only = new Machine();
  return *only;
}

thread_local int current = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local bool is_capturing = false;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
/// A context is that of a device, and a thread has none at first.
constexpr std::array<int, device_count> contexts{0, 1};
thread_local const int* context = nullptr;

int get_context(const int** found) {
  *found = context;
  return 0;
}

int set_context(const int* wanted) {
  context = wanted;
  current = wanted != nullptr ? *wanted : 0;
  return 0;
}

bool is_forbidden_by_capture() {
  return is_capturing || (counts().is_another_capturing && capture_mode == cudaStreamCaptureModeGlobal);
}

/// A stream that has been destroyed is a fault that CUDA need not survive.
cudaStream_t resolved(cudaStream_t stream) {
  const auto held = lock();
  if (stream != cudaStreamLegacy) {
    return stream == nullptr || machine().streams.contains(stream) ? stream : (std::abort(), nullptr);
  }
  cudaStream_t& legacy = machine().legacy_streams[current];
  if (legacy == nullptr) {
    cudaStreamCreateWithFlags(&legacy, 0);
  }
  return legacy;
}

cudaError_t fail(cudaError_t status) { return last_error = status; }

const Allocation* allocation_of(const void* memory, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  auto found = machine().allocations.upper_bound(address);
  if (found == machine().allocations.begin()) {
    return nullptr;
  }
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

cudaError_t allocate(void** memory, int device, std::size_t bytes) {
  const auto held = lock();
  if (is_forbidden_by_capture()) {
    return fail(cudaErrorStreamCaptureUnsupported);
  }
  if (counts().bytes + bytes > device_bytes || posix_memalign(memory, 256, bytes) != 0) {
    return fail(cudaErrorMemoryAllocation);
  }
  std::memset(*memory, 0xFF, bytes);
  machine().allocations[reinterpret_cast<std::uintptr_t>(*memory)] = {device, bytes};
  counts().bytes += device == pinned ? 0 : bytes;
  return cudaSuccess;
}

cudaError_t release(void* memory) {
  const auto held = lock();
  const auto freed = machine().allocations.extract(reinterpret_cast<std::uintptr_t>(memory));
  if (!freed) {
    std::abort();  // The backend cannot report this.
  }
  counts().bytes -= freed.mapped().device == pinned ? 0 : freed.mapped().bytes;
  std::free(memory);
  return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  const auto held = lock();
  stream = resolved(stream);
  if (stream == nullptr || stream->device != current) {
    return fail(cudaErrorInvalidResourceHandle);
  }
  if (stream->capture && counts().spoils_captures) {
    return fail(cudaErrorStreamCaptureInvalidated);
  }
  if (stream->capture) {
    stream->capture->push_back(std::move(work));
  } else {
    stream->queue.push_back(std::move(work));
  }
  return cudaSuccess;
}

std::uint64_t end_of(cudaStream_t stream) { return stream->finished + stream->queue.size(); }

void advance(cudaStream_t stream, std::uint64_t position) {
  for (; stream != nullptr && stream->finished < position; ++stream->finished) {
    stream->queue.front()();
    stream->queue.pop_front();
  }
}

cudaError_t wait(cudaStream_t stream, std::uint64_t position) {
  if (is_forbidden_by_capture()) {
    return fail(cudaErrorStreamCaptureUnsupported);
  }
  counts().waits += stream != nullptr && stream->finished < position ? 1 : 0;
  advance(stream, position);
  return cudaSuccess;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(machine().mutex); }
Counts& counts() { return machine().counts; }
int current_device() { return current; }

bool is_on_device(int device, const void* memory, std::size_t bytes, std::size_t alignment) {
  const auto held = lock();
  const Allocation* found = allocation_of(memory, bytes);
  return found != nullptr && found->device == device && reinterpret_cast<std::uintptr_t>(memory) % alignment == 0;
}

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the simulation refuses the call";
}
const char* cudaGetErrorName(cudaError_t error) {
  thread_local std::string name;
  return (name = "error " + std::to_string(error)).c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* chip, int device) {
  *chip = {.name = "a simulation", .totalGlobalMem = device_bytes, .major = 9};
  chip->memoryPoolsSupported = device != device_without_pools ? 1 : 0;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  const auto held = lock();
  if (device < 0 || device >= device_count || counts().refuses_entry) {
    return fail(cudaErrorInvalidDevice);
  }
  set_context(&contexts[device]);
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* device) {
  *device = current;
  return cudaSuccess;
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
  *function = std::strcmp(name, "cuCtxGetCurrent") == 0   ? reinterpret_cast<void*>(get_context)
              : std::strcmp(name, "cuCtxSetCurrent") == 0 ? reinterpret_cast<void*>(set_context)
                                                          : nullptr;
  return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  ++counts().waits;
  const auto finish = [](cudaStream_t stream) { advance(stream, stream->device == current ? end_of(stream) : 0); };
  std::ranges::for_each(machine().streams, finish);
  std::ranges::for_each(machine().destroyed_streams, finish);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (properties->location.id == device_without_pools) {
    return fail(cudaErrorNotSupported);
  }
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return cudaSuccess;
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  delete pool;
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, std::size_t) { return cudaSuccess; }
cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool, cudaStream_t) {
  return allocate(memory, pool->device, bytes);
}
cudaError_t cudaFreeAsync(void* memory, cudaStream_t) { return release(memory); }
cudaError_t cudaMalloc(void** memory, std::size_t bytes) { return allocate(memory, current, bytes); }
cudaError_t cudaFree(void* memory) { return release(memory); }
cudaError_t cudaMallocHost(void** memory, std::size_t bytes) { return allocate(memory, pinned, bytes); }
cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned) { return allocate(memory, pinned, bytes); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* memory) {
  const auto held = lock();
  const Allocation* found = allocation_of(memory, 1);
  *attributes = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
  if (found != nullptr) {
    *attributes = {.type = found->device == pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice,
                   .device = found->device};
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void* target, int to, const void* source, int from, std::size_t bytes,
                                cudaStream_t stream) {
  if (!is_on_device(to, target, bytes) || !is_on_device(from, source, bytes)) {
    return fail(cudaErrorInvalidValue);
  }
  return enqueue(stream, [=] { std::memcpy(target, source, bytes); });
}

/// Pageable memory is read before the call returns. A download to it would block, and is refused.
cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind == cudaMemcpyHostToDevice && !is_on_device(pinned, source, bytes) && is_on_device(current, target, bytes)) {
    const std::string staged(static_cast<const char*>(source), bytes);
    return enqueue(stream, [=] { staged.copy(static_cast<char*>(target), bytes); });
  }
  return cudaMemcpyPeerAsync(target, kind == cudaMemcpyDeviceToHost ? pinned : current, source,
                             kind == cudaMemcpyHostToDevice ? pinned : current, bytes, stream);
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t bytes, cudaStream_t stream) {
  return is_on_device(current, target, bytes) ? enqueue(stream, [=] { std::memset(target, value, bytes); })
                                              : fail(cudaErrorInvalidValue);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* made, unsigned) {
  cudaStream_t stream = *made = new CUstream_st{.device = current};
  stream->launch = [stream](Work work) {
    const auto held = lock();
    counts().launches += stream->capture ? 0 : 1;
    return enqueue(stream, std::move(work));
  };
  const auto held = lock();
  machine().streams.insert(stream);
  return cudaSuccess;
}
/// Its work is still to be done, and events may refer to it, so only its handle goes.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  machine().streams.erase(stream);
  machine().destroyed_streams.push_back(stream);
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  const cudaError_t status = wait(resolved(stream), end_of(resolved(stream)));
  return counts().fails_waits ? fail(cudaErrorLaunchFailure) : status;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current, (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  stream = resolved(stream);
  if (event->device != stream->device || stream->capture) {
    return fail(cudaErrorInvalidResourceHandle);
  }
  event->stream = stream;
  event->position = end_of(stream);
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  return wait(event->stream, event->position);
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto held = lock();
  return event->stream == nullptr || event->stream->finished >= event->position ? cudaSuccess : fail(cudaErrorNotReady);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const auto held = lock();
  return enqueue(stream, [awaited = *event] { advance(awaited.stream, awaited.position); });
}
/// Each piece of work takes a millisecond.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto held = lock();
  *milliseconds = static_cast<float>(end->position - start->position);
  return start->is_timed && end->is_timed && end->stream->finished >= end->position ? cudaSuccess
                                                                                    : fail(cudaErrorNotReady);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const auto held = lock();
  if (stream->capture) {
    return fail(cudaErrorIllegalState);
  }
  stream->capture.emplace();
  is_capturing = true;
  ++counts().captures;
  return cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto held = lock();
  *status = resolved(stream)->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  if (!stream->capture || !std::exchange(is_capturing, false)) {
    return fail(cudaErrorStreamCaptureWrongThread);
  }
  std::vector<Work> work = *std::exchange(stream->capture, std::nullopt);
  if (counts().spoils_captures || counts().fails_captures) {
    return fail(cudaErrorStreamCaptureInvalidated);
  }
  *graph = new CUgraph_st{stream->device, std::move(work)};
  return cudaSuccess;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  *runnable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  const auto held = lock();
  ++counts().replays;
  if (runnable->graph.device != stream->device) {
    return fail(cudaErrorInvalidValue);
  }
  return enqueue(stream, [all = runnable->graph.work] {
    for (const Work& work : all) {
      work();
    }
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
  delete runnable;
  return cudaSuccess;
}

}  // extern "C"
}  // namespace tenon::simulation
