// Convolution in which a vector of output channels reads only the same vector of input channels: each channel is a
// group, or a few are. Weights are packed as [group inputs][taps][channels].
#include <vector>

#include "ops/convolution/depthwise_row.hpp"
#include "ops/convolution/method.hpp"

namespace tenon::cpu::convolution {
namespace {

constexpr std::int64_t least_thread_work = 40'000;

class Depthwise final : public Method {
 public:
  explicit Depthwise(const Problem& problem) : problem_(problem) {}

  Packing packing() const override { return Packing::depthwise; }
  std::int64_t packed_floats() const override { return terms() * problem_.outputs; }

  void pack(kit::Host /*host*/, const Filter& filter, float* packed) const override {
    std::vector<float> kernel(static_cast<std::size_t>(terms()));
    for (std::int64_t channel = 0; channel < problem_.outputs; ++channel) {
      filter(channel, kernel);
      for (std::int64_t term = 0; term < std::ssize(kernel); ++term) {
        packed[term * problem_.outputs + channel] = kernel[static_cast<std::size_t>(term)];
      }
    }
  }

  DType input_type() const override { return depthwise_input_type(problem_); }
  bool writes(DType dtype) const override {
    return dtype == DType::float32 || dtype == depthwise_output_type(problem_);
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
  std::int64_t terms() const { return problem_.group_inputs() * problem_.windows.taps(); }

  std::size_t list_bytes() const {
    const auto rows = static_cast<std::size_t>(terms() / problem_.windows.width.kernel);
    return round_up(rows * sizeof(SourceRow), cache_line);
  }

  void run_row(const Operands& operands, std::int64_t row, Range columns, SourceRow* list) const {
    const std::int64_t channels = problem_.outputs;
    const auto group_channels = static_cast<std::int32_t>(problem_.group_inputs());
    Axis width = problem_.windows.width;
    std::size_t count = 0;
    problem_.windows.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t tap_row) {
      for (std::int32_t member = 0; member < group_channels; ++member) {
        const std::int64_t term = member * problem_.windows.taps() + tap_row * width.kernel;
        list[count++] = {(operands.input + input_row * width.input * channels).data,
                         operands.weights.packed + term * channels, member};
      }
    });
    const std::int64_t offset = (row * width.output + columns.begin) * channels;
    width.output = columns.size();
    width.pad_begin -= columns.begin * width.stride;
    convolve({
        .width = width,
        .channels = channels,
        .group_channels = group_channels,
        .sources = {list, count},
        .input_type = operands.input.dtype,
        .input_stride = channels,
        .weight_stride = channels,
        .bias = operands.weights.bias,
        .epilogue = &problem_.epilogue,
        .addend = (operands.addend + offset).floats(),
        .output = operands.output + offset,
        .output_stride = channels,
    });
  }

  Problem problem_;
};

}  // namespace

bool has_narrow_groups(const Problem& problem) {
  const std::int64_t lanes = gemm_format().lanes;
  const Axis& width = problem.windows.width;
  // A group that fills a vector gains only from sliding, which uses each input for three taps.
  const bool slides = width.kernel == 3 && width.stride <= 2 && width.dilation == 1 && !problem.choice.uses_bfloat16();
  return problem.groups > 1 && problem.inputs == problem.outputs && !problem.input_quantization &&
         lanes % problem.group_inputs() == 0 && (problem.group_inputs() < lanes || slides);
}

DType depthwise_input_type(const Problem& problem) {
  return problem.choice.uses_bfloat16() && problem.input_type == DType::bfloat16 ? DType::bfloat16 : DType::float32;
}

DType depthwise_output_type(const Problem& problem) {
  return problem.addend_type || problem.epilogue.needs_finish() ? DType::float32 : depthwise_input_type(problem);
}

std::unique_ptr<Method> depthwise_method(const Problem& problem) { return std::make_unique<Depthwise>(problem); }

}  // namespace tenon::cpu::convolution
