// Schedules the rows and channels of a separable block.
#include "convolution/separable.hpp"

#include <algorithm>

namespace tenon::cpu::convolution {
namespace {

/// A step's products have about this many rows, which is enough to pay for reading their weights.
constexpr std::int64_t step_pixels = 8 * tile_rows;
/// A slab of a small image stays in the first-level cache.
constexpr std::int64_t widest_slab = 96;
/// With fewer rows in a band, too many are expanded twice and the threads' shares are too unequal.
constexpr std::int64_t fewest_band_rows = 6;
constexpr std::int64_t ample_band_rows = 28;
constexpr std::int64_t bands_per_thread = 4;

std::size_t bytes_of(std::int64_t floats) { return round_up<std::size_t>(floats * sizeof(float), cache_line); }

}  // namespace

/// One band of one slab.
class Separable::Task {
 public:
  Task(const Separable& block, const Tensors& tensors, Range panels, int worker)
      : block_(block),
        tensors_(tensors),
        height_(block.depthwise_.windows.height),
        width_(block.depthwise_.windows.width),
        panels_(panels),
        channels_{panels.begin * block.panel_width_, std::min(panels.end * block.panel_width_, all_channels())},
        worker_(worker),
        own_(tensors.scratch + worker * block.worker_bytes_) {}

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
        convolve_rows(step, nullptr, reinterpret_cast<float*>(tensors_.scratch + block_.shared_start_), 0);
      } else {
        convolve_rows(step, tensors_.addend.floats(), tensors_.output.floats(), 0);
      }
      row = step.end;
    }
  }

 private:
  std::int64_t all_channels() const { return block_.depthwise_.outputs; }
  float* ring_row(std::int64_t row) const {
    return reinterpret_cast<float*>(own_ + block_.ring_start_) +
           row % block_.ring_rows_ * width_.input * channels_.size();
  }

  /// Brings these rows into the ring, which may hold the first of them already.
  void expand(const Operands& operands, std::int64_t begin, std::int64_t end) {
    for (expanded_ = std::max(expanded_, begin); expanded_ < end;) {
      const std::int64_t stop = std::min(end, round_up(expanded_ + 1, block_.ring_rows_));
      const Range pixels{expanded_ * width_.input, stop * width_.input};
      block_.expansion_->compute(operands, {pixels, panels_, {}, ring_row(expanded_), channels_.size()}, worker_);
      expanded_ = stop;
    }
  }

  /// The target and the addend start at the output row `origin`.
  void convolve_rows(Range rows, const float* addend, float* target, std::int64_t origin) const {
    auto* list = reinterpret_cast<SourceRow*>(own_);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      std::size_t count = 0;
      block_.depthwise_.windows.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t tap_row) {
        const float* pixels =
            block_.expansion_ ? ring_row(input_row)
                              : tensors_.input.floats() + input_row * width_.input * all_channels() + channels_.begin;
        list[count++] = {pixels,
                         tensors_.depthwise.packed + tap_row * width_.kernel * all_channels() + channels_.begin};
      });
      const std::int64_t offset = (row - origin) * width_.output * all_channels() + channels_.begin;
      convolve({
          .width = width_,
          .channels = channels_.size(),
          .sources = {list, count},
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
    auto* results = reinterpret_cast<float*>(own_ + block_.results_start_);
    convolve_rows(rows, nullptr, results, rows.begin);
    operands.input.data = own_ + block_.results_start_;
    const std::int64_t offset = rows.begin * width_.output * block_.outputs_;
    const Direct::Block step{
        .pixels = {0, rows.size() * width_.output},
        .panels = {0, divide_up(block_.outputs_, block_.panel_width_)},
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
  Range panels_;
  Range channels_;
  int worker_;
  std::byte* own_;
  std::int64_t expanded_ = 0;  ///< The row after the last one in the ring.
};

Separable::Separable(const Problems& problems)
    : expansion_(problems.expansion),
      depthwise_(problems.depthwise),
      projection_(problems.projection),
      projected_coding_(problems.projection.value_or(Problem()).input_coding.value_or(Coding())),
      outputs_(problems.projection.value_or(depthwise_).outputs),
      panel_width_(panel_format().width) {
  divide_into_tasks();
  const Windows& windows = depthwise_.windows;
  const Axis& height = windows.height;
  step_rows_ = std::min(divide_up(step_pixels, windows.width.output), height.output);
  const std::int64_t step_reach = (step_rows_ - 1) * height.stride + (height.kernel - 1) * height.dilation + 1;
  ring_rows_ = expansion_ ? std::min(step_reach, height.input) : 0;

  const std::int64_t row_floats = windows.width.output * depthwise_.outputs;
  ring_start_ = round_up<std::size_t>(height.kernel * sizeof(SourceRow), cache_line);
  results_start_ = ring_start_ + bytes_of(ring_rows_ * windows.width.input * slab_channels_);
  worker_bytes_ = results_start_ + (projects_in_bands_ ? bytes_of(step_rows_ * row_floats) : 0);
  shared_start_ = depthwise_.threads * worker_bytes_;
  expansion_start_ =
      shared_start_ + (projection_ && !projects_in_bands_ ? bytes_of(windows.output_rows() * row_floats) : 0);
  projection_start_ =
      expansion_start_ + round_up<std::size_t>(expansion_ ? expansion_->scratch_bytes() : 0, cache_line);
}

void Separable::divide_into_tasks() {
  const std::int64_t threads = depthwise_.threads;
  const std::int64_t rows = depthwise_.windows.output_rows();
  const std::int64_t panels = divide_up(depthwise_.outputs, panel_width_);
  if (rows >= threads * fewest_band_rows) {
    projects_in_bands_ = projection_.has_value();
    bands_ =
        threads * std::clamp<std::int64_t>(rows / (threads * ample_band_rows), 1, threads > 1 ? bands_per_thread : 1);
  } else {
    slabs_ = std::min(round_up(divide_up(depthwise_.outputs, widest_slab), threads), panels);
    bands_ = std::min(divide_up(threads, slabs_), rows);
  }
  slab_channels_ = std::min(divide_up(panels, slabs_) * panel_width_, depthwise_.outputs);
}

std::size_t Separable::scratch_bytes() const {
  return projection_start_ + (projection_ ? projection_->scratch_bytes() : 0);
}

void Separable::run(kit::Host host, const Tensors& tensors) const {
  Operands expansion{
      .input = tensors.input, .weights = tensors.expansion, .scratch = tensors.scratch + expansion_start_};
  if (expansion_) {
    expansion = expansion_->begin(host, expansion);
  }
  const Operands projection{
      .input = {tensors.scratch + shared_start_, Storage::floats, projected_coding_},
      .weights = tensors.projection,
      .addend = tensors.addend,
      .output = tensors.output,
      .scratch = tensors.scratch + projection_start_,
  };
  host.parallel_for(bands_ * slabs_, [&](std::int64_t task, int worker) {
    const Range panels = Range{0, divide_up(depthwise_.outputs, panel_width_)}.part(task % slabs_, slabs_);
    const Range band = Range{0, depthwise_.windows.output_rows()}.part(task / slabs_, bands_);
    Task(*this, tensors, panels, worker).run(expansion, projection, band);
  });
  if (projection_ && !projects_in_bands_) {
    projection_->run(host, projection);
  }
}

}  // namespace tenon::cpu::convolution
