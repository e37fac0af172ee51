// cuDNN's handle, descriptors and heuristic. The engines that it proposes fail in each of the ways that real ones do.
#include <algorithm>

#include "cudnn_descriptor.hpp"

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

namespace tenon::simulation {
namespace {

enum Engine : std::int64_t { last_resort, on_tensor_cores, fails_to_build, fails_to_run, drops_nan, plain, frugal };

std::int64_t workspace_bytes_of(Engine engine) { return engine == frugal || engine == last_resort ? 1000 : 100'000; }

CudnnDescriptor& descriptor_at(cudnnBackendDescriptor_t handle) { return *static_cast<CudnnDescriptor*>(handle); }

std::size_t width_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_CHAR:
    case CUDNN_TYPE_BOOLEAN: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: return 8;
    default: return 4;
  }
}

/// Flash attention takes halves, in rows that are contiguous and start at multiples of 16 bytes.
bool suits_attention(const CudnnDescriptor& tensor) {
  std::vector<std::int64_t> strides = tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
  return tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) != CUDNN_DATA_FLOAT && std::erase(strides, 1) == 1 &&
         std::ranges::all_of(strides, [](std::int64_t stride) { return stride > 0 && stride % 8 == 0; });
}

/// As on an A100, only the last resort takes unequal pads, and no other exact engine is recommended for a transposed
/// convolution. None fuses anything unless the output has an even number of channels.
std::vector<Engine> engines_for(const CudnnDescriptor& graph, cudnnBackendHeurMode_t mode) {
  const std::vector<CudnnDescriptor>& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const CudnnDescriptor& first = operations.at(0);
  if (is_attention(graph)) {
    const bool suits = suits_attention(first.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC)) &&
                       suits_attention(first.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC)) &&
                       suits_attention(operations.back().part(CUDNN_ATTR_OPERATION_MATMUL_BDESC)) &&
                       suits_attention(operations.back().part(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
    return suits ? std::vector{fails_to_build, on_tensor_cores} : std::vector<Engine>();
  }
  const bool is_forward = first.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  const CudnnDescriptor& window = first.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC
                                                        : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC);
  std::vector<Engine> engines{on_tensor_cores, last_resort, fails_to_build, fails_to_run, drops_nan, plain, frugal};
  if (window.values.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) != window.values.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)) {
    engines = {last_resort};
  } else if (!is_forward && mode != CUDNN_HEUR_MODE_FALLBACK) {
    engines = {on_tensor_cores, last_resort};
  }
  if (operations.size() > 1) {
    const CudnnDescriptor& result = first.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
    const bool is_even = result.list<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)[1] % 2 == 0;
    std::erase_if(engines, [&](Engine engine) { return engine == last_resort || !is_even; });
  }
  return engines;
}

void propose(CudnnDescriptor& heuristic) {
  const auto held = lock();
  ++counts().convolution_heuristics;
  const CudnnDescriptor& graph = heuristic.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  std::vector<CudnnDescriptor>& results = heuristic.parts[CUDNN_ATTR_ENGINEHEUR_RESULTS];
  for (const Engine index : engines_for(graph, heuristic.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE))) {
    CudnnDescriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
    engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {graph};
    engine.put<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {index});
    engine.put(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
               std::vector(index == on_tensor_cores ? 1 : 0, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    engine.put(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
               std::vector(is_attention(graph) ? 1 : 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
    results.push_back({CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {}, {{CUDNN_ATTR_ENGINECFG_ENGINE, {engine}}}});
  }
}

const CudnnDescriptor& engine_of(const CudnnDescriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

}  // namespace

extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t) { return "the simulation refuses the call"; }
void cudnnGetLastErrorString(char* message, std::size_t) { *message = 0; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext{current_device()};
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return stream->device == handle->device ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  *handle = new CudnnDescriptor{type};
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete &descriptor_at(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t count, const void* items) {
  CudnnDescriptor& descriptor = descriptor_at(handle);
  if (descriptor.is_final) {
    return CUDNN_STATUS_NOT_INITIALIZED;
  }
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto* bytes = static_cast<const char*>(items);
    descriptor.values[name].assign(bytes, bytes + count * width_of(type));
    return CUDNN_STATUS_SUCCESS;
  }
  for (std::int64_t index = 0; index < count; ++index) {
    const CudnnDescriptor& part = descriptor_at(static_cast<const cudnnBackendDescriptor_t*>(items)[index]);
    if (!descriptor.parts[name].emplace_back(part).is_final) {
      return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  CudnnDescriptor& descriptor = descriptor_at(handle);
  if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    propose(descriptor);
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const auto engine = engine_of(descriptor).one<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    if (engine == fails_to_build) {
      return CUDNN_STATUS_EXECUTION_FAILED;
    }
    descriptor.put<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, {workspace_bytes_of(engine)});
  }
  descriptor.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t most, std::int64_t* count,
                                       void* items) {
  const CudnnDescriptor& descriptor = descriptor_at(handle);
  if (!descriptor.is_final) {
    return CUDNN_STATUS_NOT_INITIALIZED;
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::vector<CudnnDescriptor>& parts = descriptor.parts.at(name);
    *count = std::ssize(parts);
    for (std::int64_t index = 0; index < std::min(most, *count); ++index) {
      descriptor_at(static_cast<cudnnBackendDescriptor_t*>(items)[index]) = parts[index];
    }
  } else {
    const std::vector<char>& bytes = descriptor.values.at(name);
    *count = static_cast<std::int64_t>(bytes.size() / width_of(type));
    std::copy_n(bytes.begin(), std::min(most, *count) * width_of(type), static_cast<char*>(items));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const CudnnDescriptor& plan = descriptor_at(plan_handle);
  const CudnnDescriptor& pack = descriptor_at(pack_handle);
  const auto engine = engine_of(plan).one<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  if (engine == fails_to_run) {
    return CUDNN_STATUS_EXECUTION_FAILED;
  }
  const Work work = work_of(engine_of(plan).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH), pack, engine == on_tensor_cores,
                            engine == drops_nan);
  if (!work || !plan.is_final || !pack.is_final ||
      plan.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)->device != handle->device ||
      !is_on_device(handle->device, pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), workspace_bytes_of(engine),
                    128)) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return handle->stream->launch(work) == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
}  // namespace tenon::simulation
