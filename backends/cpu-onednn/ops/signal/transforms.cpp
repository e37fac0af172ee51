// DFT and STFT: each gathers a batch of signals as float64, transforms them together, and scatters their spectra.
#include <algorithm>
#include <memory>

#include "base/scratch.hpp"
#include "layouts/widened.hpp"
#include "ops/signal/fft.hpp"
#include "ops/signal/kernels.hpp"

namespace tenon::cpu {
namespace {

/// Where the signals lie in a tensor: `inner` of them start `step` points apart, and then the next `pitch` further.
struct SignalLayout {
  std::int64_t inner;
  std::int64_t step;
  std::int64_t pitch;
  std::int64_t stride;  ///< Between the points of a signal.
  std::int64_t points;
  std::int64_t parts;  ///< 1 for real numbers and 2 for complex ones.

  static SignalLayout along(kit::Tensor tensor, std::int64_t axis) {
    const std::int64_t inner = kit::product(tensor.shape().first(tensor.rank() - 1).subspan(axis + 1));
    return {inner, 1, tensor.size(axis) * inner, inner, tensor.size(axis), tensor.size(-1)};
  }

  std::int64_t start(std::int64_t signal) const { return (signal / inner * pitch + signal % inner * step) * parts; }
};

template <typename Real>
class FourierTransform final : public kit::Prepared {
 public:
  FourierTransform(const kit::Preparation& node, std::shared_ptr<const Fft> fft)
      : fft_(std::move(fft)),
        length_(node.integer("length")),
        is_windowed_(node.is("STFT") && node.input(2)),
        is_inverse_(node.is("DFT") && node.flag("inverse")),
        mirrors_(is_inverse_ && node.flag("onesided")),
        target_(SignalLayout::along(node.output(), node.is("DFT") ? node.integer("axis") : 2)),
        source_(node.is("DFT") ? SignalLayout::along(node.input(0), node.integer("axis")) : frames_of(node)),
        count_(node.output().count() / (target_.points * target_.parts)),
        batch_(std::min(count_, widest_batch)) {
    source_.points = std::min(source_.points, mirrors_ ? length_ / 2 + 1 : length_);
    compute_in_float32(node);
    ScratchPlan scratch;
    for (ScratchArray<double>& array : arrays_) {
      // The extra cache line keeps the four from falling into the same sets of the cache.
      array = scratch.add<double>((fft_->room() + 1) * batch_, node.host().thread_count());
    }
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    constexpr std::int64_t points_per_thread = 4096;
    const auto run_batches = [&](std::int64_t begin, std::int64_t end, int worker) {
      const SplitComplex signals{arrays_[0].in(call, worker), arrays_[1].in(call, worker)};
      const SplitComplex spare{arrays_[2].in(call, worker), arrays_[3].in(call, worker)};
      for (std::int64_t first = begin * batch_; first < std::min(end * batch_, count_); first += batch_) {
        const std::int64_t batch = std::min(batch_, count_ - first);
        gather(call, first, batch, signals);
        scatter(oriented(fft_->transform(oriented(signals), spare, batch)), first, batch, call.output().data<Real>());
      }
    };
    call.host().parallel_ranges(divide_up(count_, batch_), points_per_thread / (batch_ * length_), run_batches);
  }

 private:
  /// A cache line of float64, and the widest vector.
  static constexpr std::int64_t widest_batch = 8;

  static SignalLayout frames_of(const kit::Preparation& node) {
    const kit::Tensor signal = node.input(0);
    return {node.output().size(1),  node.integer("step"),
            signal.size(1),         1,
            node.integer("length"), signal.rank() == 3 ? signal.size(2) : 1};
  }

  /// With the real and imaginary parts swapped, the forward transform is the inverse.
  SplitComplex oriented(SplitComplex numbers) const {
    return is_inverse_ ? SplitComplex{numbers.imaginary, numbers.real} : numbers;
  }

  void gather(const kit::Call& call, std::int64_t first, std::int64_t batch, SplitComplex signals) const {
    const Real* const window = is_windowed_ ? call.input(2).data<Real>() : nullptr;
    std::array<const Real*, widest_batch> starts{};
    for (std::int64_t signal = 0; signal < batch; ++signal) {
      starts[signal] = call.input(0).data<Real>() + source_.start(first + signal);
    }
    for (std::int64_t part = 0; part < 2; ++part) {
      double* const values = part == 0 ? signals.real : signals.imaginary;
      const std::int64_t given = part < source_.parts ? source_.points : 0;
      for (std::int64_t point = 0; point < given; ++point) {
        const double weight = window != nullptr ? window[point] : 1;
        const std::int64_t offset = point * source_.stride * source_.parts + part;
        for (std::int64_t signal = 0; signal < batch; ++signal) {
          values[point * batch + signal] = weight * starts[signal][offset];
        }
      }
      std::fill(values + given * batch, values + length_ * batch, 0.0);
    }
    // The other half of a real signal's spectrum is the conjugate.
    for (std::int64_t point = length_ / 2 + 1; mirrors_ && point < length_; ++point) {
      const std::int64_t opposite = (length_ - point) * batch;
      std::copy_n(signals.real + opposite, batch, signals.real + point * batch);
      std::transform(signals.imaginary + opposite, signals.imaginary + opposite + batch,
                     signals.imaginary + point * batch, std::negate());
    }
  }

  void scatter(SplitComplex spectra, std::int64_t first, std::int64_t batch, Real* output) const {
    const double scale = is_inverse_ ? 1 / static_cast<double>(length_) : 1;
    for (std::int64_t signal = 0; signal < batch; ++signal) {
      Real* bin = output + target_.start(first + signal);
      for (std::int64_t index = signal; index < target_.points * batch; index += batch) {
        bin[0] = static_cast<Real>(scale * spectra.real[index]);
        if (target_.parts == 2) {
          bin[1] = static_cast<Real>(scale * spectra.imaginary[index]);
        }
        bin += target_.stride * target_.parts;
      }
    }
  }

  std::shared_ptr<const Fft> fft_;
  std::int64_t length_;
  bool is_windowed_;
  bool is_inverse_;
  bool mirrors_;
  SignalLayout target_;
  SignalLayout source_;
  std::int64_t count_;
  std::int64_t batch_;
  std::array<ScratchArray<double>, 4> arrays_;
};

/// An Fft's tables are made before the host has granted any memory, so an absurd length must not get that far.
constexpr std::int64_t longest_fft = std::int64_t{1} << 22U;

std::shared_ptr<const Fft> fft_for(kit::Node node) {
  const bool is_possible = node.has("length") && node.integer("length") <= longest_fft;
  return is_possible ? std::make_shared<const Fft>(node.integer("length")) : nullptr;
}

class FourierKernel final : public kit::Kernel {
 public:
  /// The number of frames changes from call to call, but their length seldom does.
  explicit FourierKernel(kit::Node node) : fixed_(fft_for(node)) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    std::shared_ptr<const Fft> fft = fixed_ ? fixed_ : fft_for(node);
    if (!fft) {
      kit::unsupported("takes at most ", longest_fft, " points");
    }
    if (node.output().dtype() == DType::float64) {
      return std::make_unique<FourierTransform<double>>(node, std::move(fft));
    }
    return std::make_unique<FourierTransform<float>>(node, std::move(fft));
  }

 private:
  std::shared_ptr<const Fft> fixed_;
};

}  // namespace

void add_fourier_kernels(kit::Registry& registry) {
  const kit::KernelSteps steps{
      .supports =
          [](kit::Node node) { return node.input(0).dtype() == DType::float64 ? "" : refuse_unless_float(node); },
      .create = [](kit::Node node, void* /*backend*/) { return std::make_unique<FourierKernel>(node); }};
  registry.kernel("DFT", steps);
  registry.kernel("STFT", steps);
}

}  // namespace tenon::cpu
