// ConvTranspose: a pointwise convolution gives what each input pixel contributes through each tap, and then each
// output pixel adds up the contributions that land on it.
#include <algorithm>
#include <span>

#include "ops/convolution/direct.hpp"
#include "ops/convolution/landings.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/transposed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/destination-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

/// Fills some columns of an output row, at whose start the operands' addend and output point. Each of `rows` is where,
/// in its input, the contributions of an input row through a row of the kernel start. `list` is room to work in.
void add_contributions(const Problem& problem, const Operands& operands, std::span<const std::int64_t> rows,
                       const Landings& across, Range columns, std::int64_t* list) {
  const Destination destination(operands.output.floats(), operands.addend.floats(), problem.epilogue);
  const float* bias = operands.weights.bias;
  const std::int64_t channels = problem.group_outputs();
  const std::int64_t group_step = problem.windows.taps() * channels;
  Landings::Cursor cursor = across.at(columns.begin);
  for (std::int64_t column = columns.begin; column < columns.end; ++column, cursor = across.after(cursor)) {
    const std::span<const std::int64_t> offsets = across.list(cursor, list);
    for (std::int64_t group = 0; group < problem.groups; ++group) {
      for_each_span<1>(channels, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
        const float* source = operands.input.floats() + group * group_step + first;
        Vector sum = hn::LoadU(Floats(), bias + group * channels + first);
        for (const std::int64_t row : rows) {
          for (const std::int64_t offset : offsets) {
            sum = hn::Add(sum, load<Whole>(source + row + offset, channels - first));
          }
        }
        destination.put<Whole>(sum, column * problem.outputs + group * channels + first, channels - first);
      });
    }
  }
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {
namespace {

HWY_EXPORT(add_contributions);

constexpr std::int64_t floats_per_thread = 16384;

Problem contributions_of(const Problem& problem) {
  const std::int64_t pixels = problem.windows.batch * problem.windows.input_pixels();
  return {
      .windows = {.width = {.input = pixels, .output = pixels}},
      .groups = problem.groups,
      .inputs = problem.inputs,
      .outputs = problem.outputs * problem.windows.taps(),
      .choice = problem.choice,
      .threads = problem.threads,
  };
}

/// Contributions are stored as [input pixels][groups][taps][group outputs].
class Transposed final : public Method {
 public:
  explicit Transposed(const Problem& problem)
      : problem_(problem),
        pointwise_(contributions_of(problem)),
        across_(problem.windows.width, problem.outputs * problem.windows.taps(), problem.group_outputs()),
        down_(across_.next(problem.windows.height)),
        through_(down_.next(problem.windows.depth)),
        image_floats_(problem.windows.input_pixels() * problem.outputs * problem.windows.taps()),
        contribution_floats_(round_up(problem.windows.batch * image_floats_, line_floats)),
        list_length_(round_up(4 * problem.windows.taps(), 2 * cache_line / std::int64_t{sizeof(std::int64_t)})) {}

  Packing packing() const override { return pointwise_.packing(); }
  std::int64_t packed_floats() const override { return pointwise_.packed_floats(); }
  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    pointwise_.pack(host, filter, packed);
  }

  std::size_t scratch_bytes() const override {
    return contribution_floats_ * sizeof(float) + problem_.threads * list_length_ * sizeof(std::int64_t) +
           pointwise_.scratch_bytes();
  }

  void run(kit::Host host, const Operands& operands) const override {
    auto* contributions = reinterpret_cast<float*>(operands.scratch);
    auto* lists = reinterpret_cast<std::int64_t*>(contributions + contribution_floats_);
    pointwise_.run(host, {.input = operands.input,
                          .weights = {operands.weights.packed},
                          .output = contributions,
                          .scratch = reinterpret_cast<std::byte*>(lists + problem_.threads * list_length_)});
    const std::int64_t pixels = problem_.windows.batch * problem_.windows.output_pixels();
    const std::int64_t grain = divide_up(floats_per_thread, problem_.outputs);
    host.parallel_ranges(pixels, grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      const std::int64_t width = problem_.windows.width.output;
      for (std::int64_t row = begin / width; row * width < end; ++row) {
        const Range columns{std::max<std::int64_t>(begin - row * width, 0), std::min(end - row * width, width)};
        gather_row(operands, contributions, row, columns, lists + worker * list_length_);
      }
    });
  }

 private:
  void gather_row(Operands operands, const float* contributions, std::int64_t row, Range columns,
                  std::int64_t* lists) const {
    const auto& [batch, depth, height, width] = problem_.windows;
    const std::int64_t taps = problem_.windows.taps();
    const auto planes = through_.list(through_.at(row / height.output % depth.output), lists + taps);
    const auto lines = down_.list(down_.at(row % height.output), lists + 2 * taps);
    std::size_t count = 0;
    for (const std::int64_t plane : planes) {
      for (const std::int64_t line : lines) {
        lists[count++] = plane + line;
      }
    }
    operands.input = contributions + row / height.output / depth.output * image_floats_;
    const std::int64_t row_start = row * width.output * problem_.outputs;
    operands.addend = operands.addend + row_start;
    operands.output = operands.output + row_start;
    HWY_DYNAMIC_DISPATCH(add_contributions)(problem_, operands, {lists, count}, across_, columns, lists + 3 * taps);
    const std::int64_t start = columns.begin * problem_.outputs;
    problem_.epilogue.finish(operands.output.floats() + start, (operands.addend + start).floats(), columns.size(),
                             problem_.outputs, problem_.outputs);
  }

  Problem problem_;
  Direct pointwise_;
  Landings across_;
  Landings down_;
  Landings through_;
  std::int64_t image_floats_;
  std::int64_t contribution_floats_;
  std::int64_t list_length_;  ///< For each worker: the offsets along each axis, and those of whole rows.
};

}  // namespace

std::unique_ptr<Method> transposed_method(const Problem& problem) { return std::make_unique<Transposed>(problem); }

}  // namespace tenon::cpu::convolution
#endif
