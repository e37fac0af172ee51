// Asks cuDNN's heuristics for engines, and takes the first that builds or the fastest that it times.
#include "convolution/algorithms.hpp"

#include <algorithm>

#include "device/device.hpp"

namespace tenon::cuda {
namespace {

constexpr std::size_t most_known = 16384;
constexpr std::size_t most_timed = 10;
constexpr std::size_t most_workspace_bytes = std::size_t{1} << 30U;

using Candidates = std::vector<std::shared_ptr<const Algorithm>>;

/// Runs a step that cuDNN may decline.
template <typename Step>
void unless_unsupported(const Step& step) {
  try {
    step();
  } catch (const Error& fault) {
    if (fault.status() != Status::unsupported) {
      throw;
    }
  }
}

bool is_allowed(const Descriptor& configuration, DType dtype, const Backend& backend) {
  const Descriptor engine = configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto notes =
      engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto habits =
      engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  // Compiling takes up to seconds for each convolution, which only a search may spend.
  const bool compiles = std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  return is_exact_enough(notes, dtype, backend.precision) && (backend.searches || !compiles);
}

/// Adds what one heuristic proposes, best first, until there are enough.
void add_candidates(Candidates& found, const Convolution& convolution, cudnnBackendHeurMode_t mode,
                    const Backend& backend, cudnnHandle_t handle) {
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_of(convolution))
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
                               .finalize();
  const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                   .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                                   .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
                                   .finalize();
  const std::size_t count = heuristic.part_count(CUDNN_ATTR_ENGINEHEUR_RESULTS);
  for (const Descriptor& configuration :
       heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
    if (found.size() == (backend.searches ? most_timed : 1)) {
      break;
    }
    if (!is_allowed(configuration, convolution.dtype, backend)) {
      continue;
    }
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration}).set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle);
    // A proposal is no promise, and engines that do not fit say so with many different statuses.
    if (cudnnBackendFinalize(plan.raw()) != CUDNN_STATUS_SUCCESS) {
      continue;
    }
    auto algorithm = std::make_shared<const Algorithm>(convolution, plan);
    if (algorithm->workspace_bytes() <= most_workspace_bytes) {
      found.push_back(std::move(algorithm));
    }
  }
}

float milliseconds_of(const Algorithm& algorithm, ConvolutionOperands operands, Device& device) {
  constexpr int timed_runs = 5;
  cudaStream_t stream = device.service_stream();
  const DeviceMemory workspace = device.own(algorithm.workspace_bytes());
  operands.workspace = workspace.get();
  const OwnedEvent start = make_event(cudaEventDefault);
  const OwnedEvent end = make_event(cudaEventDefault);
  algorithm.run(device.cudnn(stream), operands);
  check(cudaEventRecord(start.get(), stream), "cudaEventRecord");
  for (int run = 0; run < timed_runs; ++run) {
    algorithm.run(device.cudnn(stream), operands);
  }
  check(cudaEventRecord(end.get(), stream), "cudaEventRecord");
  check(cudaEventSynchronize(end.get()), "cudaEventSynchronize");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "cudaEventElapsedTime");
  return milliseconds;
}

std::shared_ptr<const Algorithm> fastest(const Candidates& candidates, const Convolution& convolution, Device& device) {
  // One block of zeros stands for every input.
  const std::size_t output_bytes = byte_size(convolution.dtype, kit::product(convolution.output));
  const std::size_t bytes = std::max({output_bytes, byte_size(convolution.dtype, kit::product(convolution.input)),
                                      byte_size(convolution.dtype, kit::product(convolution.weight))});
  const DeviceMemory zeros = device.own(bytes);
  const DeviceMemory output = device.own(output_bytes);
  check(cudaMemsetAsync(zeros.get(), 0, bytes, device.service_stream()), "cudaMemsetAsync");
  const ConvolutionOperands operands{zeros.get(), zeros.get(), output.get(), zeros.get(), zeros.get(), nullptr};
  std::multimap<float, std::shared_ptr<const Algorithm>> by_time;
  for (const auto& candidate : candidates) {
    unless_unsupported([&] { by_time.emplace(milliseconds_of(*candidate, operands, device), candidate); });
  }
  return by_time.empty() ? nullptr : by_time.begin()->second;
}

std::shared_ptr<const Algorithm> choose(const Convolution& convolution, const Backend& backend, Device& device) {
  use_device(device.number());
  cudnnHandle_t handle = device.cudnn(device.service_stream());
  Candidates found;
  unless_unsupported([&] { add_candidates(found, convolution, CUDNN_HEUR_MODE_A, backend, handle); });
  // The engines of last resort are slow, so a plain convolution and a pass of our own beat a fused one of theirs.
  if (found.empty() && !convolution.adds_residual && !convolution.adds_bias && !convolution.applies_relu) {
    unless_unsupported([&] { add_candidates(found, convolution, CUDNN_HEUR_MODE_FALLBACK, backend, handle); });
  }
  if (found.size() > 1) {
    return fastest(found, convolution, device);
  }
  return found.empty() ? nullptr : found.front();
}

}  // namespace

Algorithm::Algorithm(Convolution convolution, Descriptor plan)
    : convolution_(std::move(convolution)),
      plan_(std::move(plan)),
      workspace_bytes_(plan_.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)) {}

void Algorithm::run(cudnnHandle_t handle, const ConvolutionOperands& operands) const {
  const Descriptor pack = variant_pack_of(convolution_, operands);
  const std::scoped_lock lock(launching_);
  check(cudnnBackendExecute(handle, plan_.raw(), pack.raw()), "cudnnBackendExecute");
}

bool is_exact_enough(std::span<const cudnnBackendNumericalNote_t> notes, DType dtype, Precision precision) {
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      // Tensor cores multiply float32 as TF32.
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return dtype == DType::float32 && precision == Precision::float32;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: return precision != Precision::float16;
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return true;
      default: return false;
    }
  });
}

std::shared_ptr<const Algorithm> Algorithms::find(const Convolution& convolution, const Backend& backend,
                                                  Device& device) {
  const std::scoped_lock lock(mutex_);
  Known::key_type key{device.number(), convolution};
  if (const auto seen = known_.find(key); seen != known_.end()) {
    return seen->second;
  }
  oldest_first_.push_back(known_.emplace(std::move(key), choose(convolution, backend, device)).first);
  if (known_.size() > most_known) {
    known_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
  return oldest_first_.back()->second;
}

}  // namespace tenon::cuda
