// Tries cuDNN's engines, and takes the first that runs or the fastest that it times.
#include "cudnn/algorithms.hpp"

#include <algorithm>
#include <vector>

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

/// Tries cuDNN's proposals for one problem. Each is run, since some fail only then.
class Contest {
 public:
  Contest(const CudnnProblem& problem, const Backend& backend, Device& device)
      : graph_(std::visit([](const auto& known) { return graph_of(known); }, problem)),
        rules_(std::visit([&](const auto& known) { return rules_for(known, backend.precision); }, problem)),
        must_keep_nan_(std::holds_alternative<Convolution>(problem) && std::get<Convolution>(problem).applies_relu),
        searches_(backend.searches),
        device_(device),
        stream_(device) {
    rules_.may_compile = rules_.may_compile || searches_;
  }

  /// Null if none runs.
  std::shared_ptr<const Algorithm> winner() {
    stream_->enter();
    offer_engines(graph_, rules_, stream_->cudnn(), [&](std::span<const Engine> engines) {
      for (const Engine& engine : engines) {
        if (by_time_.size() < (searches_ ? most_timed : 1)) {
          try_engine(engine);
        }
      }
      return !by_time_.empty();
    });
    return by_time_.empty() ? nullptr : by_time_.begin()->second;
  }

  /// Whether an engine was passed over because the device had no memory for its workspace.
  bool was_short_of_memory() const { return was_short_of_memory_; }

 private:
  void try_engine(const Engine& engine) {
    const Descriptor plan = engine.plan(stream_->cudnn());
    // Engines that do not fit say so with many different statuses.
    if (cudnnBackendFinalize(plan.raw()) != CUDNN_STATUS_SUCCESS) {
      return;
    }
    auto algorithm = std::make_shared<const Algorithm>(graph_, engine.number, plan);
    make_operands();
    if (!make_workspace(algorithm->workspace_bytes())) {
      return;
    }
    if (launch(*algorithm) != CUDNN_STATUS_SUCCESS) {
      // The next check of a launch is not to blame.
      static_cast<void>(cudaGetLastError());
    } else if (!must_keep_nan_ || gave_nan()) {
      const float milliseconds = searches_ ? milliseconds_of(*algorithm) : 0;
      by_time_.emplace(milliseconds, std::move(algorithm));
    }
    check(cudaStreamSynchronize(stream_->native()), "trying an algorithm of cuDNN");
  }

  cudnnStatus_t launch(const Algorithm& algorithm) const {
    return algorithm.launch(stream_->cudnn(), addresses_, workspace_.get());
  }

  /// Whether the engine that just ran kept NaN, as ONNX's Relu does. cuDNN does not promise that of a fused one.
  bool gave_nan() const {
    alignas(float) std::byte first[sizeof(float)]{};
    stream_->staging().download(first, output_.get(), byte_size(rules_.dtype, 1));
    check(stream_->staging().finish(), "trying an algorithm of cuDNN");
    return is_nan(Source{first, rules_.dtype}.as_float(0));
  }

  /// One block stands for every input. All its bits are set, which is NaN in each floating-point type.
  void make_operands() {
    if (nans_) {
      return;
    }
    std::size_t largest = 0;
    for (const auto& [number, bytes] : graph_.operand_bytes()) {
      largest = number != OperationGraph::result ? std::max(largest, bytes) : largest;
    }
    output_ = device_.own(graph_.operand_bytes().at(OperationGraph::result));
    nans_ = device_.own(largest);
    check(cudaMemsetAsync(nans_.get(), 0xFF, largest, stream_->enter()), "cudaMemsetAsync");
    addresses_.assign(graph_.operand_bytes().rbegin()->first + 1, nans_.get());
    addresses_[OperationGraph::result] = output_.get();
  }

  bool make_workspace(std::size_t bytes) {
    if (bytes > most_workspace_bytes) {
      return false;
    }
    workspace_.reset();
    try {
      workspace_ = device_.own(bytes);
    } catch (const Error&) {
      was_short_of_memory_ = true;
      return false;
    }
    return true;
  }

  float milliseconds_of(const Algorithm& algorithm) const {
    constexpr int timed_runs = 5;
    const OwnedEvent start = make_event(cudaEventDefault);
    const OwnedEvent end = make_event(cudaEventDefault);
    check(cudaEventRecord(start.get(), stream_->native()), "cudaEventRecord");
    for (int run = 0; run < timed_runs; ++run) {
      check(launch(algorithm), "cudnnBackendExecute");
    }
    check(cudaEventRecord(end.get(), stream_->native()), "cudaEventRecord");
    check(cudaEventSynchronize(end.get()), "cudaEventSynchronize");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "cudaEventElapsedTime");
    return milliseconds;
  }

  OperationGraph graph_;
  EngineRules rules_;
  bool must_keep_nan_;
  bool searches_;
  bool was_short_of_memory_ = false;
  Device& device_;
  DeviceMemory nans_;
  DeviceMemory output_;
  DeviceMemory workspace_;
  std::vector<void*> addresses_;
  /// It ends first, and so the memory is idle when it is freed.
  StreamLoan stream_;
  std::multimap<float, std::shared_ptr<const Algorithm>> by_time_;
};

}  // namespace

Algorithm::Algorithm(OperationGraph graph, std::int64_t engine, Descriptor plan)
    : graph_(std::move(graph)),
      engine_(engine),
      plan_(std::move(plan)),
      workspace_bytes_(plan_.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)) {}

cudnnStatus_t Algorithm::launch(cudnnHandle_t handle, std::span<void* const> addresses, void* workspace) const {
  const Descriptor pack = graph_.variant_pack(addresses, workspace);
  const std::scoped_lock lock(launching_);
  return cudnnBackendExecute(handle, plan_.raw(), pack.raw());
}

std::shared_ptr<const Algorithm> Algorithms::find(const CudnnProblem& problem, const Backend& backend, Device& device) {
  const std::scoped_lock lock(mutex_);
  Known::key_type key{device.number(), problem};
  if (const auto seen = known_.find(key); seen != known_.end()) {
    return seen->second;
  }
  Contest contest(problem, backend, device);
  std::shared_ptr<const Algorithm> winner = contest.winner();
  // A better engine may find room the next time.
  if (!contest.was_short_of_memory()) {
    oldest_first_.push_back(known_.emplace(std::move(key), winner).first);
  }
  if (known_.size() > most_known) {
    known_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }
  return winner;
}

}  // namespace tenon::cuda
