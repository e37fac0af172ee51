// ConvTranspose: a pointwise convolution gives what each input pixel contributes through each tap, and then each
// output pixel adds up the contributions that land on it.
#include <span>

#include "convolution/direct.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/transposed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "convolution/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {

/// Each source is where the first group's channels start.
void add_contributions(const Problem& problem, std::span<const float* const> sources, const float* bias,
                       const float* addend, float* output) {
  const Destination destination(output, addend, problem.epilogue);
  const std::int64_t channels = problem.group_outputs();
  const std::int64_t group_step = problem.windows.taps() * channels;
  for (std::int64_t group = 0; group < problem.groups; ++group) {
    for_each_span<1>(channels, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
      Vector sum = hn::LoadU(Floats(), bias + group * channels + first);
      for (const float* source : sources) {
        sum = hn::Add(sum, load<Whole>(source + group * group_step + first, channels - first));
      }
      destination.put<Whole>(sum, group * channels + first, channels - first);
    });
  }
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {
namespace {

HWY_EXPORT(add_contributions);

constexpr std::int64_t floats_per_thread = 16384;

/// Calls `visit(input position, tap)` for each pair that lands on an output position.
template <typename Visit>
void for_each_contribution(const Axis& axis, std::int64_t position, const Visit& visit) {
  std::int64_t source = (position + axis.pad_begin) / axis.stride;
  for (std::int64_t distance = (position + axis.pad_begin) % axis.stride;
       source >= 0 && distance <= (axis.kernel - 1) * axis.dilation; distance += axis.stride, --source) {
    if (source < axis.input && (axis.dilation == 1 || distance % axis.dilation == 0)) {
      visit(source, axis.dilation == 1 ? distance : distance / axis.dilation);
    }
  }
}

Problem contributions_of(const Problem& problem) {
  const std::int64_t pixels = problem.windows.batch * problem.windows.input_pixels();
  return {
      .windows = {.width = {.input = pixels, .output = pixels}},
      .groups = problem.groups,
      .inputs = problem.inputs,
      .outputs = problem.outputs * problem.windows.taps(),
      .threads = problem.threads,
  };
}

class Transposed final : public Method {
 public:
  explicit Transposed(const Problem& problem)
      : problem_(problem),
        pointwise_(contributions_of(problem)),
        pixel_floats_(problem.outputs * problem.windows.taps()),
        list_length_(round_up(problem.windows.taps(), cache_line / std::int64_t{sizeof(const float*)})),
        contribution_floats_(
            round_up(problem.windows.batch * problem.windows.input_pixels() * pixel_floats_, line_floats)) {}

  Packing packing() const override { return pointwise_.packing(); }
  std::int64_t packed_floats() const override { return pointwise_.packed_floats(); }
  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    pointwise_.pack(host, filter, packed);
  }

  std::size_t scratch_bytes() const override {
    return contribution_floats_ * sizeof(float) + problem_.threads * list_length_ * sizeof(const float*) +
           pointwise_.scratch_bytes();
  }

  void run(kit::Host host, const Operands& operands) const override {
    auto* contributions = reinterpret_cast<float*>(operands.scratch);
    auto* lists = reinterpret_cast<const float**>(contributions + contribution_floats_);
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
  void gather_row(const Operands& operands, const float* contributions, std::int64_t row, Range columns,
                  const float** list) const {
    const Axis& depth = problem_.windows.depth;
    const Axis& height = problem_.windows.height;
    const Axis& width = problem_.windows.width;
    const std::int64_t image = row / height.output / depth.output;
    const std::int64_t output_z = row / height.output % depth.output;
    const std::int64_t output_y = row % height.output;
    const std::int64_t channels = problem_.group_outputs();
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      std::size_t count = 0;
      for_each_contribution(width, column, [&](std::int64_t x, std::int64_t x_tap) {
        for_each_contribution(depth, output_z, [&](std::int64_t z, std::int64_t z_tap) {
          for_each_contribution(height, output_y, [&](std::int64_t y, std::int64_t y_tap) {
            const std::int64_t pixel = ((image * depth.input + z) * height.input + y) * width.input + x;
            const std::int64_t tap = (z_tap * height.kernel + y_tap) * width.kernel + x_tap;
            list[count++] = contributions + pixel * pixel_floats_ + tap * channels;
          });
        });
      });
      const std::int64_t offset = (row * width.output + column) * problem_.outputs;
      HWY_DYNAMIC_DISPATCH(add_contributions)(problem_, {list, count}, operands.weights.bias,
                                              advanced(operands.addend, offset), operands.output + offset);
    }
    const std::int64_t start = (row * width.output + columns.begin) * problem_.outputs;
    problem_.epilogue.finish(operands.output + start, advanced(operands.addend, start), columns.size(),
                             problem_.outputs, problem_.outputs);
  }

  Problem problem_;
  Direct pointwise_;
  std::int64_t pixel_floats_;
  std::int64_t list_length_;
  std::int64_t contribution_floats_;
};

}  // namespace

std::unique_ptr<Method> transposed_method(const Problem& problem) { return std::make_unique<Transposed>(problem); }

}  // namespace tenon::cpu::convolution
#endif
