// Asks cuDNN's heuristics for engines, and takes the first that runs or the fastest that it times.
#include "cudnn/algorithms.hpp"

#include <algorithm>

#include "device/device.hpp"
#include "kernels/elements.hpp"

namespace tenon::cuda {
namespace {

constexpr std::size_t most_known = 16384;
constexpr std::size_t most_timed = 10;
constexpr std::size_t most_workspace_bytes = std::size_t{1} << 30U;

/// Lends a stream, and takes it back once its work has ended.
class StreamLoan {
 public:
  explicit StreamLoan(Device& device) : device_(device), stream_(device.borrow_stream()) {}
  StreamLoan(const StreamLoan&) = delete;
  StreamLoan& operator=(const StreamLoan&) = delete;
  ~StreamLoan() {
    static_cast<void>(cudaStreamSynchronize(stream_.native()));
    device_.give_back(stream_);
  }

  Stream* operator->() const { return &stream_; }

 private:
  Device& device_;
  Stream& stream_;
};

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

/// Tries cuDNN's proposals for one convolution. Each is run, since some fail only then.
class Contest {
 public:
  Contest(const Convolution& convolution, const Backend& backend, Device& device)
      : convolution_(convolution), backend_(backend), device_(device), stream_(device) {}

  /// Tries what one heuristic proposes, best first, until enough have run.
  void enter(cudnnBackendHeurMode_t mode) {
    stream_->enter();
    const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                                 .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_of(convolution_))
                                 .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, stream_->cudnn())
                                 .finalize();
    const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                     .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                                     .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
                                     .finalize();
    const std::size_t count = heuristic.part_count(CUDNN_ATTR_ENGINEHEUR_RESULTS);
    for (const Descriptor& configuration :
         heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
      if (by_time_.size() < (backend_.searches ? most_timed : 1) &&
          is_allowed(configuration, convolution_.dtype, backend_)) {
        try_engine(configuration);
      }
    }
  }

  /// Null if none has run.
  std::shared_ptr<const Algorithm> winner() const { return by_time_.empty() ? nullptr : by_time_.begin()->second; }

 private:
  void try_engine(const Descriptor& configuration) {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, stream_->cudnn());
    // Engines that do not fit say so with many different statuses.
    if (cudnnBackendFinalize(plan.raw()) != CUDNN_STATUS_SUCCESS) {
      return;
    }
    auto algorithm = std::make_shared<const Algorithm>(convolution_, plan);
    if (algorithm->workspace_bytes() > most_workspace_bytes) {
      return;
    }
    const ConvolutionOperands operands = operands_for(*algorithm);
    if (algorithm->launch(stream_->cudnn(), operands) != CUDNN_STATUS_SUCCESS) {
      // The next check of a launch is not to blame.
      static_cast<void>(cudaGetLastError());
    } else if (!convolution_.applies_relu || gave_nan()) {
      const float milliseconds = backend_.searches ? milliseconds_of(*algorithm, operands) : 0;
      by_time_.emplace(milliseconds, std::move(algorithm));
    }
    check(cudaStreamSynchronize(stream_->native()), "trying an algorithm of cuDNN");
  }

  /// Whether the engine that just ran kept NaN, as ONNX's Relu does. cuDNN does not promise that of a fused one.
  bool gave_nan() const {
    alignas(float) std::byte first[sizeof(float)]{};
    stream_->staging().download(first, output_.get(), byte_size(convolution_.dtype, 1));
    check(stream_->staging().finish(), "trying an algorithm of cuDNN");
    return is_nan(Source{first, convolution_.dtype}.as_float(0));
  }

  /// One block stands for every input. All its bits are set, which is NaN in each floating-point type.
  ConvolutionOperands operands_for(const Algorithm& algorithm) {
    if (!nans_) {
      const auto bytes_of = [&](kit::Sizes shape) { return byte_size(convolution_.dtype, kit::product(shape)); };
      const std::size_t bytes =
          std::max({bytes_of(convolution_.input), bytes_of(convolution_.weight), bytes_of(convolution_.output)});
      output_ = device_.own(bytes_of(convolution_.output));
      nans_ = device_.own(bytes);
      check(cudaMemsetAsync(nans_.get(), 0xFF, bytes, stream_->native()), "cudaMemsetAsync");
    }
    workspace_ = device_.own(algorithm.workspace_bytes());
    return {nans_.get(), nans_.get(), output_.get(), nans_.get(), nans_.get(), workspace_.get()};
  }

  float milliseconds_of(const Algorithm& algorithm, const ConvolutionOperands& operands) const {
    constexpr int timed_runs = 5;
    const OwnedEvent start = make_event(cudaEventDefault);
    const OwnedEvent end = make_event(cudaEventDefault);
    check(cudaEventRecord(start.get(), stream_->native()), "cudaEventRecord");
    for (int run = 0; run < timed_runs; ++run) {
      check(algorithm.launch(stream_->cudnn(), operands), "cudnnBackendExecute");
    }
    check(cudaEventRecord(end.get(), stream_->native()), "cudaEventRecord");
    check(cudaEventSynchronize(end.get()), "cudaEventSynchronize");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "cudaEventElapsedTime");
    return milliseconds;
  }

  const Convolution& convolution_;
  const Backend& backend_;
  Device& device_;
  DeviceMemory nans_;
  DeviceMemory output_;
  DeviceMemory workspace_;
  /// It ends first, and so the memory is idle when it is freed.
  StreamLoan stream_;
  std::multimap<float, std::shared_ptr<const Algorithm>> by_time_;
};

std::shared_ptr<const Algorithm> choose(const Convolution& convolution, const Backend& backend, Device& device) {
  const bool is_fused = convolution.adds_residual || convolution.adds_bias || convolution.applies_relu;
  Contest contest(convolution, backend, device);
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    try {
      contest.enter(mode);
    } catch (const Error& fault) {
      // Where few engines serve a graph, cuDNN's ways to say no include calling it a bad parameter.
      if (fault.status() != Status::unsupported && !is_fused && convolution.pads_before == convolution.pads_after) {
        throw;
      }
    }
    // The engines of last resort are slow, so a plain convolution and a pass of our own beat a fused one of theirs.
    if (contest.winner() || is_fused) {
      break;
    }
  }
  return contest.winner();
}

}  // namespace

Algorithm::Algorithm(Convolution convolution, Descriptor plan)
    : convolution_(std::move(convolution)),
      plan_(std::move(plan)),
      workspace_bytes_(plan_.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)) {}

cudnnStatus_t Algorithm::launch(cudnnHandle_t handle, const ConvolutionOperands& operands) const {
  const Descriptor pack = variant_pack_of(convolution_, operands);
  const std::scoped_lock lock(launching_);
  return cudnnBackendExecute(handle, plan_.raw(), pack.raw());
}

bool is_exact_enough(std::span<const cudnnBackendNumericalNote_t> notes, DType dtype, Precision precision) {
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      // Tensor cores multiply float32 as TF32.
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return dtype == DType::float32 && precision == Precision::float32;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: return dtype != DType::float32 || precision != Precision::float16;
      // These transform whole tiles, so a NaN or a huge pixel would reach outputs whose window does not hold it.
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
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
