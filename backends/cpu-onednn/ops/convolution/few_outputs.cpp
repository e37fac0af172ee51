// Convolution to fewer channels than fill a vector, as in the last layer of a network that makes an image. Each
// column of the kernel becomes output channels of its own, and each pixel then adds up those of its neighbours.
#include <algorithm>
#include <vector>

#include "ops/convolution/direct.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/few_outputs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/destination-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

/// Fills some columns of the output row at whose start the operands' addend and output point. `parts` has `stride`
/// floats for each pixel of the input row from `first` on, which start with [taps][outputs].
void add_columns(const Problem& problem, const Operands& operands, Range columns, const float* parts,
                 std::int64_t first, std::int64_t stride) {
  const Destination destination(operands.output.floats(), operands.addend.floats(), problem.epilogue);
  const Axis width = problem.windows.width;
  const std::int64_t outputs = problem.outputs;
  const Vector bias = load<false>(operands.weights.bias, outputs);
  for (std::int64_t column = columns.begin; column < columns.end; ++column) {
    Vector sum = bias;
    const Range taps = width.taps_inside(column);
    for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
      sum = hn::Add(sum, load<false>(parts + (width.source(column, tap) - first) * stride + tap * outputs, outputs));
    }
    destination.put<false>(sum, column * outputs, outputs);
  }
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {
namespace {

HWY_EXPORT(add_columns);

/// A row is cut into pieces of about this many pixels, whose parts stay in the cache.
constexpr std::int64_t piece_pixels = 256;
/// The parts of a piece grow with the square of this, and so does the share that its neighbour computes again.
constexpr std::int64_t most_overlap = 64;
constexpr std::int64_t least_thread_work = 100'000;

/// Neighbouring pieces both compute the pixels that a window reaches over.
std::int64_t overlap_of(const Axis& width) { return (width.kernel - 1) * width.dilation; }

Problem parts_of(const Problem& problem) {
  Windows windows = problem.windows;
  windows.width = {.input = windows.width.input, .output = windows.width.input};
  return {
      .windows = windows,
      .inputs = problem.inputs,
      .outputs = round_up(problem.windows.width.kernel * problem.outputs, gemm_format().lanes),
      .threads = problem.threads,
  };
}

class FewOutputs final : public Method {
 public:
  explicit FewOutputs(const Problem& problem) : problem_(problem), parts_(parts_of(problem)), direct_(parts_) {
    const Axis& width = problem.windows.width;
    pieces_ = std::max<std::int64_t>(1, width.output / piece_pixels);
    const std::int64_t pixels = std::min(width.input, divide_up(width.output, pieces_) + overlap_of(width));
    worker_floats_ = round_up(pixels * parts_.outputs, line_floats);
  }

  Packing packing() const override { return Packing::column_panels; }
  std::int64_t packed_floats() const override { return direct_.packed_floats(); }

  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    const std::int64_t kernel = problem_.windows.width.kernel;
    const std::int64_t terms = problem_.inputs * problem_.windows.taps();
    std::vector<float> weights(problem_.outputs * terms);
    read_rows(filter, 0, problem_.outputs, terms, weights);
    const Filter by_columns = [&](std::int64_t part, std::span<float> row) {
      const std::int64_t tap = part / problem_.outputs;
      const std::int64_t output = part % problem_.outputs;
      for (std::int64_t term = 0; term < std::ssize(row); ++term) {
        row[term] = tap < kernel ? weights[output * terms + term * kernel + tap] : 0;
      }
    };
    direct_.pack(host, by_columns, packed);
  }

  std::size_t scratch_bytes() const override { return parts_bytes() + direct_.scratch_bytes(); }

  void run(kit::Host host, const Operands& operands) const override {
    const Operands begun = direct_.begin(
        host,
        {.input = operands.input, .weights = {operands.weights.packed}, .scratch = operands.scratch + parts_bytes()});
    const Range columns{0, problem_.windows.width.output};
    const std::int64_t grain = divide_up(least_thread_work, columns.size() / pieces_ * packed_floats());
    const auto run_pieces = [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t index = begin; index < end; ++index) {
        run_piece(operands, begun, index / pieces_, columns.part(index % pieces_, pieces_), worker);
      }
    };
    host.parallel_ranges(problem_.windows.output_rows() * pieces_, grain, run_pieces);
  }

 private:
  std::size_t parts_bytes() const { return problem_.threads * worker_floats_ * sizeof(float); }

  void run_piece(Operands operands, const Operands& begun, std::int64_t row, Range columns, int worker) const {
    const Axis& width = problem_.windows.width;
    const std::int64_t first = std::clamp<std::int64_t>(width.source(columns.begin, 0), 0, width.input);
    const std::int64_t end = std::clamp(width.source(columns.end - 1, width.kernel - 1) + 1, first, width.input);
    float* const parts = reinterpret_cast<float*>(operands.scratch) + worker * worker_floats_;
    const Direct::Block block{
        .pixels = {row * width.input + first, row * width.input + end},
        .strips = direct_.all_strips(),
        .output = parts,
        .stride = parts_.outputs,
    };
    direct_.compute(begun, block, worker);

    const std::int64_t outputs = problem_.outputs;
    operands.addend = operands.addend + row * width.output * outputs;
    operands.output = operands.output + row * width.output * outputs;
    HWY_DYNAMIC_DISPATCH(add_columns)(problem_, operands, columns, parts, first, parts_.outputs);
    const std::int64_t start = columns.begin * outputs;
    problem_.epilogue.finish(operands.output.floats() + start, (operands.addend + start).floats(), columns.size(),
                             outputs, outputs);
  }

  Problem problem_;
  Problem parts_;
  Direct direct_;
  std::int64_t pieces_ = 1;  ///< Of each row.
  std::int64_t worker_floats_ = 0;
};

}  // namespace

bool has_few_outputs(const Problem& problem) {
  const Axis& width = problem.windows.width;
  const std::int64_t lanes = gemm_format().lanes;
  const bool fits = problem.groups == 1 && !problem.input_quantization && problem.inputs >= Direct::few_channels &&
                    width.stride == 1 && width.kernel > 1 && 2 * problem.outputs <= lanes;
  // It computes the parts of every input pixel, a row at a time.
  const bool gains = width.output >= 2 * tile_rows && width.input - width.output <= width.output / 2 &&
                     overlap_of(width) <= most_overlap;
  return fits && gains;
}

std::unique_ptr<Method> few_outputs_method(const Problem& problem) { return std::make_unique<FewOutputs>(problem); }

}  // namespace tenon::cpu::convolution
#endif
