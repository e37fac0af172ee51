// Schedules the rows and channels of a separable block.
#include "ops/convolution/separable.hpp"

#include <algorithm>

namespace tenon::cpu::convolution {
namespace {

/// A step's GEMMs have about this many rows, which is enough to pay for reading their weights.
constexpr std::int64_t step_pixels = 8 * tile_rows;
/// A slab of a small image stays in the first-level cache.
constexpr std::int64_t widest_slab = 96;
/// With fewer rows in a band, too many are expanded twice and the threads' shares are too unequal.
constexpr std::int64_t fewest_band_rows = 6;
constexpr std::int64_t ample_band_rows = 28;
constexpr std::int64_t bands_per_thread = 4;

}  // namespace

/// One band of one slab.
class Separable::Task {
 public:
  Task(const Separable& block, const Tensors& tensors, Range strips, int worker)
      : block_(block),
        tensors_(tensors),
        height_(block.depthwise_.windows.height),
        width_(block.depthwise_.windows.width),
        strips_(strips),
        channels_{strips.begin * block.strip_width_, std::min(strips.end * block.strip_width_, all_channels())},
        worker_(worker) {}

  void run(const Operands& expansion, const Operands& projection, Range band) {
    for (std::int64_t row = band.begin; row < band.end;) {
      const std::int64_t image = row / height_.output;
      const Range step{row, std::min({row + block_.step_rows_, band.end, (image + 1) * height_.output})};
      if (block_.expansion_) {
        const std::int64_t top = height_.source(step.begin % height_.output, 0);
        const std::int64_t bottom = height_.source((step.end - 1) % height_.output, height_.kernel - 1);
        expand(expansion, image * height_.input + std::clamp<std::int64_t>(top, 0, height_.input),
               image * height_.input + std::min(bottom + 1, height_.input));
      }
      if (block_.projects_in_bands_) {
        convolve_and_project(projection, step);
      } else if (block_.projection_) {
        convolve_rows(step, nullptr, convolved(0), 0);
      } else {
        convolve_rows(step, tensors_.addend.floats(), tensors_.output, 0);
      }
      row = step.end;
    }
  }

 private:
  std::int64_t all_channels() const { return block_.depthwise_.outputs; }
  Target ring_row(std::int64_t row) const {
    const Target ring(block_.rings_.in(tensors_.scratch, worker_), block_.depthwise_.input_type);
    return ring + row % block_.ring_rows_ * width_.input * channels_.size();
  }
  Target convolved(int worker) const {
    return {block_.convolved_.in(tensors_.scratch, worker), block_.depthwise_.output_type};
  }

  /// Brings these rows into the ring, which may hold the first of them already.
  void expand(const Operands& operands, std::int64_t begin, std::int64_t end) {
    for (expanded_ = std::max(expanded_, begin); expanded_ < end;) {
      const std::int64_t stop = std::min(end, round_up(expanded_ + 1, block_.ring_rows_));
      const Range pixels{expanded_ * width_.input, stop * width_.input};
      block_.expansion_->compute(operands, {pixels, strips_, {}, ring_row(expanded_), channels_.size()}, worker_);
      expanded_ = stop;
    }
  }

  /// The target and the addend start at the output row `origin`.
  void convolve_rows(Range rows, const float* addend, Target target, std::int64_t origin) const {
    SourceRow* const list = block_.source_rows_.in(tensors_.scratch, worker_);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      std::size_t count = 0;
      block_.depthwise_.windows.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t tap_row) {
        const Source pixels = block_.expansion_
                                  ? ring_row(input_row).readable()
                                  : tensors_.input + (input_row * width_.input * all_channels() + channels_.begin);
        list[count++] = {pixels.data,
                         tensors_.depthwise.packed + tap_row * width_.kernel * all_channels() + channels_.begin};
      });
      const std::int64_t offset = (row - origin) * width_.output * all_channels() + channels_.begin;
      convolve({
          .width = width_,
          .channels = channels_.size(),
          .sources = {list, count},
          .input_type = block_.depthwise_.input_type,
          .input_stride = block_.expansion_ ? channels_.size() : all_channels(),
          .weight_stride = all_channels(),
          .bias = tensors_.depthwise.bias + channels_.begin,
          .epilogue = &block_.depthwise_.epilogue,
          .addend = advanced(addend, offset),
          .output = target + offset,
          .output_stride = all_channels(),
      });
    }
  }

  void convolve_and_project(Operands operands, Range rows) const {
    const Target results = convolved(worker_);
    convolve_rows(rows, nullptr, results, rows.begin);
    operands.input.data = results.data;
    const std::int64_t offset = rows.begin * width_.output * block_.outputs_;
    const Direct::Block step{
        .pixels = {0, rows.size() * width_.output},
        .strips = block_.projection_->all_strips(),
        .addend = tensors_.addend + offset,
        .output = tensors_.output + offset,
        .stride = block_.outputs_,
    };
    block_.projection_->compute(operands, step, worker_);
  }

  const Separable& block_;
  const Tensors& tensors_;
  Axis height_;
  Axis width_;
  Range strips_;
  Range channels_;
  int worker_;
  std::int64_t expanded_ = 0;  ///< The row after the last one in the ring.
};

Separable::Separable(const Problems& problems)
    : expansion_(problems.expansion),
      depthwise_(problems.depthwise),
      projection_(problems.projection),
      projected_quantization_(problems.projection.value_or(Problem()).input_quantization.value_or(Quantization())),
      outputs_(problems.projection.value_or(depthwise_).outputs),
      strip_width_(gemm_format().tile_width) {
  divide_into_tasks();
  const Windows& windows = depthwise_.windows;
  const Axis& height = windows.height;
  step_rows_ = std::min(divide_up(step_pixels, windows.width.output), height.output);
  const std::int64_t step_reach = (step_rows_ - 1) * height.stride + (height.kernel - 1) * height.dilation + 1;
  ring_rows_ = expansion_ ? std::min(step_reach, height.input) : 0;

  const std::int64_t row_bytes = windows.width.output * depthwise_.outputs * bits_of(depthwise_.output_type) / 8;
  const int threads = depthwise_.threads;
  source_rows_ = scratch_.add<SourceRow>(height.kernel, threads);
  rings_ = scratch_.add<std::byte>(
      ring_rows_ * windows.width.input * slab_channels_ * bits_of(depthwise_.input_type) / 8, threads);
  if (projection_) {
    convolved_ = projects_in_bands_ ? scratch_.add<std::byte>(step_rows_ * row_bytes, threads)
                                    : scratch_.add<std::byte>(windows.output_rows() * row_bytes);
    projection_scratch_ = scratch_.add<std::byte>(static_cast<std::int64_t>(projection_->scratch_bytes()));
  }
  if (expansion_) {
    expansion_scratch_ = scratch_.add<std::byte>(static_cast<std::int64_t>(expansion_->scratch_bytes()));
  }
}

void Separable::divide_into_tasks() {
  const std::int64_t threads = depthwise_.threads;
  const std::int64_t rows = depthwise_.windows.output_rows();
  const std::int64_t strips = divide_up(depthwise_.outputs, strip_width_);
  if (rows >= threads * fewest_band_rows) {
    projects_in_bands_ = projection_.has_value();
    bands_ =
        threads * std::clamp<std::int64_t>(rows / (threads * ample_band_rows), 1, threads > 1 ? bands_per_thread : 1);
  } else {
    slabs_ = std::min(round_up(divide_up(depthwise_.outputs, widest_slab), threads), strips);
    bands_ = std::min(divide_up(threads, slabs_), rows);
  }
  slab_channels_ = std::min(divide_up(strips, slabs_) * strip_width_, depthwise_.outputs);
}

void Separable::run(kit::Host host, const Tensors& tensors) const {
  Operands expansion{
      .input = tensors.input, .weights = tensors.expansion, .scratch = expansion_scratch_.in(tensors.scratch)};
  if (expansion_) {
    expansion = expansion_->begin(host, expansion);
  }
  const Operands projection{
      .input = {convolved_.in(tensors.scratch), depthwise_.output_type, projected_quantization_},
      .weights = tensors.projection,
      .addend = tensors.addend,
      .output = tensors.output,
      .scratch = projection_scratch_.in(tensors.scratch),
  };
  host.parallel_for(bands_ * slabs_, [&](std::int64_t task, int worker) {
    const Range strips = Range{0, divide_up(depthwise_.outputs, strip_width_)}.part(task % slabs_, slabs_);
    const Range band = Range{0, depthwise_.windows.output_rows()}.part(task / slabs_, bands_);
    Task(*this, tensors, strips, worker).run(expansion, projection, band);
  });
  if (projection_ && !projects_in_bands_) {
    projection_->run(host, projection);
  }
}

}  // namespace tenon::cpu::convolution
