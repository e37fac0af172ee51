// Convolution in which each channel has a kernel of its own. Weights are packed as [taps][channels].
#include <vector>

#include "convolution/depthwise_row.hpp"
#include "convolution/method.hpp"

namespace tenon::cpu::convolution {
namespace {

constexpr std::int64_t least_thread_work = 40'000;

class Depthwise final : public Method {
 public:
  explicit Depthwise(const Problem& problem) : problem_(problem) {}

  Packing packing() const override { return Packing::depthwise; }
  std::int64_t packed_floats() const override { return problem_.windows.taps() * problem_.outputs; }

  void pack(kit::Host /*host*/, const Filter& filter, float* packed) const override {
    std::vector<float> kernel(static_cast<std::size_t>(problem_.windows.taps()));
    for (std::int64_t channel = 0; channel < problem_.outputs; ++channel) {
      filter(channel, kernel);
      for (std::int64_t tap = 0; tap < std::ssize(kernel); ++tap) {
        packed[tap * problem_.outputs + channel] = kernel[static_cast<std::size_t>(tap)];
      }
    }
  }

  std::size_t scratch_bytes() const override { return static_cast<std::size_t>(problem_.threads) * list_bytes(); }

  void run(kit::Host host, const Operands& operands) const override {
    const Windows& windows = problem_.windows;
    const std::int64_t rows = windows.output_rows();
    // A few long rows, as in audio, are cut into pieces so that every thread has one.
    const std::int64_t pieces =
        rows < problem_.threads ? std::min<std::int64_t>(problem_.threads, windows.width.output) : 1;
    const std::int64_t grain = divide_up(least_thread_work, windows.width.output / pieces * packed_floats());
    host.parallel_ranges(rows * pieces, grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      auto* list = reinterpret_cast<SourceRow*>(operands.scratch + static_cast<std::size_t>(worker) * list_bytes());
      for (std::int64_t index = begin; index < end; ++index) {
        run_row(operands, index / pieces, Range{0, windows.width.output}.part(index % pieces, pieces), list);
      }
    });
  }

 private:
  std::size_t list_bytes() const {
    const auto rows = static_cast<std::size_t>(problem_.windows.depth.kernel * problem_.windows.height.kernel);
    return round_up(rows * sizeof(SourceRow), cache_line);
  }

  void run_row(const Operands& operands, std::int64_t row, Range columns, SourceRow* list) const {
    const std::int64_t channels = problem_.outputs;
    Axis width = problem_.windows.width;
    std::size_t count = 0;
    problem_.windows.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t tap_row) {
      list[count++] = {operands.input.floats() + input_row * width.input * channels,
                       operands.weights.packed + tap_row * width.kernel * channels};
    });
    const std::int64_t offset = (row * width.output + columns.begin) * channels;
    width.output = columns.size();
    width.pad_begin -= columns.begin * width.stride;
    convolve({
        .width = width,
        .channels = channels,
        .sources = {list, count},
        .input_stride = channels,
        .weight_stride = channels,
        .bias = operands.weights.bias,
        .epilogue = &problem_.epilogue,
        .addend = (operands.addend + offset).floats(),
        .output = operands.output.floats() + offset,
        .output_stride = channels,
    });
  }

  Problem problem_;
};

}  // namespace

std::unique_ptr<Method> depthwise_method(const Problem& problem) { return std::make_unique<Depthwise>(problem); }

}  // namespace tenon::cpu::convolution
