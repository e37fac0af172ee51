// Divides a direct convolution into tasks, and finds the windows of each.
#include "ops/convolution/direct.hpp"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/transpose.hpp"
#include "gemm/bfloat16.hpp"

namespace tenon::cpu::convolution {
namespace {

/// In words: a third to a half of a second-level cache each.
constexpr std::int64_t resident_weights = 48 << 10;
constexpr std::int64_t resident_inputs = 64 << 10;
constexpr std::int64_t fewest_task_rows = 10 * tile_rows;
constexpr std::int64_t most_task_rows = 36 * tile_rows;
/// Multiplications that are worth handing to a thread.
constexpr std::int64_t least_task_work = 100'000;
/// More tasks than threads even out a thread that starts late or runs slowly.
constexpr std::int64_t tasks_per_thread = 4;
/// Copying a piece of a window that is no longer than this takes less time than the GEMM would to find it.
constexpr std::int64_t longest_unrolled_piece = 48;
/// Pieces are copied in whole moves of so many bytes.
constexpr std::int64_t move_bytes = 16;
constexpr std::int64_t word_bytes = 4;

template <std::size_t Bytes>
void move_each(const std::byte* source, std::int64_t source_step, std::byte* target, std::int64_t target_step,
               std::int64_t count) {
  HWY_UNROLL(4)
  for (std::int64_t index = 0; index < count; ++index) {
    std::memcpy(target + index * target_step, source + index * source_step, Bytes);
  }
}

DType left_type_of(const Problem& problem) {
  if (problem.input_quantization && problem.group_inputs() * problem.windows.taps() <= most_int8_terms) {
    return DType::uint8;
  }
  return problem.choice.uses_bfloat16() ? DType::bfloat16 : DType::float32;
}

}  // namespace

bool Direct::copies_input(const Problem& problem) {
  const Windows& windows = problem.windows;
  const auto is_compact = [](const Axis& axis) { return axis.reach() <= 2 * axis.input + axis.kernel; };
  return !problem.transposed && problem.groups == 1 && problem.inputs < few_channels && windows.width.dilation == 1 &&
         is_compact(windows.depth) && is_compact(windows.height) && is_compact(windows.width);
}

bool Direct::writes_quantized(const Problem& problem) {
  return problem.input_quantization && !problem.transposed && !problem.is_depthwise();
}

Direct::Direct(const Problem& problem)
    : problem_(problem),
      panel_width_(std::min(format_.panel_width, round_up(problem.group_outputs(), format_.lanes))),
      group_strips_(divide_up(problem.group_outputs(), format_.tile_width)),
      windows_(problem.windows),
      pixels_(windows_.batch * windows_.output_pixels()),
      left_type_(left_type_of(problem)) {
  if (copies_input(problem)) {
    windows_ = copy_.emplace(problem.windows, problem.inputs, problem.channels_first).windows();
    // With no padding left, the taps of a row of the window are one piece.
    piece_bytes_ = static_cast<std::int64_t>(byte_size(left_type_, problem.inputs * windows_.width.kernel));
    windows_.width.kernel = 1;
    unrolls_ = (windows_.taps() > 1 && piece_bytes_ <= longest_unrolled_piece) ||
               (left_type_ == DType::bfloat16 && piece_bytes_ % word_bytes != 0);
  }
  const std::int64_t pieces = unrolls_ ? 1 : windows_.taps();
  depth_ = problem.group_inputs() * problem.windows.taps() / pieces;
  terms_ = pieces * divide_up<std::int64_t>(byte_size(left_type_, depth_), word_bytes);
  gathers_ = !unrolls_ && !windows_.is_pointwise();
  // Only a copy has room for a last group of bytes that overhangs.
  converts_ = !copy_ && (problem.input_type != left_type_ || (left_type_ == DType::uint8 && depth_ % dot_bytes != 0));
  divide_into_tasks();
  plan_scratch();
}

Packing Direct::packing() const {
  if (left_type_ != DType::uint8) {
    return left_type_ == DType::bfloat16 ? Packing::bfloat16_panels : Packing::panels;
  }
  if (unrolls_) {
    return Packing::int8_whole;
  }
  return copy_ ? Packing::int8_by_row : Packing::int8_by_tap;
}

/// Threads take rows where they can: each then reads mostly what it wrote in the layer before, and fetching lines from
/// another core costs far more than reading the weights twice. With too few rows for that, they take strips.
void Direct::divide_into_tasks() {
  const std::int64_t tiles = divide_up(pixels_, tile_rows);
  const std::int64_t strips = all_strips().size();
  const double work = static_cast<double>(pixels_) * static_cast<double>(packed_floats());
  const std::int64_t most_tasks = problem_.threads > 1 ? problem_.threads * tasks_per_thread : 1;
  const auto wanted =
      static_cast<std::int64_t>(std::clamp<double>(work / least_task_work, 1, static_cast<double>(most_tasks)));

  // Neighbouring windows overlap, so each brings fewer new inputs than it has terms.
  const std::int64_t new_inputs =
      std::min(terms_, problem_.group_inputs() * windows_.width.stride * (left_type_ == DType::bfloat16 ? 1 : 2));
  row_parts_ = divide_up(pixels_, std::clamp(resident_inputs / new_inputs, fewest_task_rows, most_task_rows));
  if (packed_floats() <= resident_weights) {
    row_parts_ = std::min(round_up(row_parts_, wanted), tiles);
  } else if (pixels_ >= problem_.threads * fewest_task_rows) {
    row_parts_ = round_up<std::int64_t>(row_parts_, problem_.threads);
  }
  strip_parts_ = std::min(divide_up(wanted, row_parts_), strips);
  const auto is_uneven = [&](std::int64_t tasks) { return tasks < 2 * wanted && tasks % problem_.threads != 0; };
  while (wanted >= problem_.threads && strip_parts_ < strips && is_uneven(row_parts_ * strip_parts_)) {
    ++strip_parts_;
  }
  task_rows_ = round_up(divide_up(pixels_, row_parts_), tile_rows);
}

void Direct::plan_scratch() {
  const std::int64_t input_pixels = windows_.batch * windows_.input_pixels();
  const auto pixel_bytes = static_cast<std::int64_t>(byte_size(left_type_, problem_.inputs));
  if (gathers_) {
    padding_pixel_ = scratch_.add<std::byte>(pixel_bytes + dot_bytes);
    tables_ = scratch_.add<const std::byte*>(task_rows_ * windows_.taps(), problem_.threads);
  }
  if (copy_) {
    copy_scratch_ = scratch_.add<std::byte>(copy_->scratch_bytes(problem_.threads));
  }
  if (unrolls_) {
    unrolled_ = scratch_.add<std::byte>(task_rows_ * unrolled_bytes(), problem_.threads);
  }
  if (copy_ || converts_) {
    const bool is_whole = copy_ || gathers_;
    converted_ = scratch_.add<std::byte>((is_whole ? input_pixels : task_rows_) * pixel_bytes + move_bytes,
                                         is_whole ? 1 : problem_.threads);
  }
}

std::int64_t Direct::first_channel(std::int64_t strip) const {
  return strip / group_strips_ * problem_.group_outputs() + strip % group_strips_ * format_.tile_width;
}

void Direct::pack(kit::Host host, const Filter& filter, float* packed) const {
  const std::int64_t width = panel_width_;
  const std::int64_t outputs = problem_.group_outputs();
  const std::int64_t channels = problem_.group_inputs();
  const std::int64_t taps = problem_.windows.taps();
  const std::int64_t group_panels = divide_up(outputs, width);
  const std::int64_t grain = divide_up(least_task_work / 4, terms_ * width);
  const std::int64_t length = channels * taps;
  const bool is_narrow = left_type_ == DType::bfloat16;
  host.parallel_ranges(problem_.groups * group_panels, grain, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<float> rows(length * width);
    std::vector<float> unrounded(is_narrow ? length * width : 0);
    for (std::int64_t panel = begin; panel < end; ++panel) {
      const std::int64_t first = panel % group_panels * width;
      read_rows(filter, panel / group_panels * outputs + first, std::min(width, outputs - first), length, rows);
      float* const words = packed + panel * terms_ * width;
      float* const target = is_narrow ? unrounded.data() : words;
      if (taps == 1) {
        transpose_words(rows.data(), length, target, width, width, length);
      }
      for (std::int64_t channel = 0; taps > 1 && channel < channels; ++channel) {
        transpose_words(rows.data() + channel * taps, length, target + channel * width, channels * width, width, taps);
      }
      if (is_narrow) {
        pair_rows(target, width, words, width, length, width);
      }
    }
  });
}

Operands Direct::begin(kit::Host host, Operands operands) const {
  const Quantization quantization = operands.input.quantization;
  if (copy_) {
    const Target copied(converted_.in(operands.scratch), left_type_, quantization);
    copy_->run(host, operands.input.floats(), copied, copy_scratch_.in(operands.scratch));
    operands.input = copied.readable();
  }
  if (gathers_) {
    const auto zero = static_cast<std::byte>(left_type_ == DType::uint8 ? quantization.zero_point : 0);
    std::fill_n(padding_pixel_.in(operands.scratch), byte_size(left_type_, problem_.inputs), zero);
  }
  if (gathers_ && converts_) {
    const Target converted(converted_.in(operands.scratch), left_type_, quantization);
    copy_values(host, operands.input, converted, windows_.batch * windows_.input_pixels() * problem_.inputs);
    operands.input = converted.readable();
  }
  return operands;
}

void Direct::run(kit::Host host, const Operands& operands) const {
  const Operands begun = begin(host, operands);
  host.parallel_for(row_parts_ * strip_parts_, [&](std::int64_t task, int worker) {
    const Range pixels = Range{0, pixels_}.part(task / strip_parts_, row_parts_);
    const Range strips = all_strips().part(task % strip_parts_, strip_parts_);
    const std::int64_t offset = pixels.begin * problem_.outputs + first_channel(strips.begin);
    compute(begun, {pixels, strips, begun.addend + offset, begun.output + offset, problem_.outputs}, worker);
  });
}

void Direct::run_rest(kit::Host host, const Operands& operands,
                      const std::function<bool(std::int64_t pixel)>& is_done) const {
  const Operands begun = begin(host, operands);
  host.parallel_ranges(pixels_, 1, [&](std::int64_t first, std::int64_t end, int worker) {
    for (Range run{first, first}; run.begin < end; run.begin = ++run.end) {
      while (run.end < end && !is_done(run.end)) {
        ++run.end;
      }
      if (const std::int64_t offset = run.begin * problem_.outputs; run.size() > 0) {
        compute(begun, {run, all_strips(), begun.addend + offset, begun.output + offset, problem_.outputs}, worker);
      }
    }
  });
}

void Direct::compute(const Operands& operands, const Block& block, int worker) const {
  const Quantization quantization = operands.input.quantization;
  const std::int64_t most_rows = gathers_ || converts_ || unrolls_ ? task_rows_ : block.pixels.size();
  for (std::int64_t first = block.pixels.begin; first < block.pixels.end; first += most_rows) {
    const Range pixels{first, std::min(first + most_rows, block.pixels.end)};
    Gemm gemm{
        .rows = pixels.size(),
        .depth = depth_,
        .left = operands.input + (gathers_ || unrolls_ ? 0 : first * problem_.inputs),
        .left_stride = gathers_ ? 0 : problem_.inputs,
        .result_stride = block.stride,
        .scale = left_type_ == DType::uint8 ? quantization.scale : 1,
        .is_right_cached = group_words() <= resident_weights,
    };
    if (gathers_) {
      const std::byte** const table = tables_.in(operands.scratch, worker);
      locate_windows(operands, pixels, table);
      const bool pads_with_zeros = left_type_ != DType::uint8 || quantization.zero_point == 0;
      gemm.indirection = {table, pixels.size(), windows_.taps(), 0,
                          pads_with_zeros ? padding_pixel_.in(operands.scratch) : nullptr};
    } else if (unrolls_) {
      unroll_windows(operands, pixels, unrolled_.in(operands.scratch, worker));
      gemm.left.data = unrolled_.in(operands.scratch, worker);
      gemm.left_stride = unrolled_bytes() / gemm.left.element_bytes();
      gemm.depth = round_up<std::int64_t>(depth_, gemm.left.is_bfloat16() ? 2 : 1);
    } else if (converts_) {
      const Target converted(converted_.in(operands.scratch, worker), left_type_, quantization);
      copy_values({gemm.left, 0, converted, 0, 1, pixels.size() * problem_.inputs});
      gemm.left = converted.readable();
    }
    const std::int64_t offset = (first - block.pixels.begin) * block.stride;
    multiply_groups(operands, {pixels, block.strips, block.addend + offset, block.output + offset, block.stride}, gemm);
  }
}

/// Fills a table of [taps][pixels] with the input pixel that each tap of each window reads.
void Direct::locate_windows(const Operands& operands, Range pixels, const std::byte** table) const {
  const Axis width = windows_.width;
  const std::int64_t pixel_bytes = problem_.inputs * operands.input.element_bytes();
  std::fill_n(table, pixels.size() * windows_.taps(), padding_pixel_.in(operands.scratch));
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const std::int64_t first = pixel % width.output;
    const std::int64_t count = std::min(width.output - first, pixels.end - pixel);
    windows_.for_each_source_row(pixel / width.output, [&](std::int64_t input_row, std::int64_t tap_row) {
      const std::byte* line = operands.input.data + input_row * width.input * pixel_bytes;
      for (std::int64_t tap = 0; tap < width.kernel; ++tap) {
        const std::byte** entries = table + (tap_row * width.kernel + tap) * pixels.size() + (pixel - pixels.begin);
        for (std::int64_t index = 0; index < count; ++index) {
          if (const std::int64_t x = width.source(first + index, tap); width.holds(x)) {
            entries[index] = line + x * pixel_bytes;
          }
        }
      }
    });
    pixel += count;
  }
}

/// Each piece overwrites what the last move of the one before it brought too much, and zeros follow the last piece.
void Direct::unroll_windows(const Operands& operands, Range pixels, std::byte* rows) const {
  const Axis width = windows_.width;
  const std::int64_t pixel_bytes = problem_.inputs * operands.input.element_bytes();
  const std::int64_t step = width.stride * pixel_bytes;
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const std::int64_t first = pixel % width.output;
    const std::int64_t count = std::min(width.output - first, pixels.end - pixel);
    windows_.for_each_source_row(pixel / width.output, [&](std::int64_t input_row, std::int64_t tap_row) {
      const std::byte* const line = operands.input.data + input_row * width.input * pixel_bytes + first * step;
      for (std::int64_t offset = 0; offset < piece_bytes_; offset += move_bytes) {
        move_each<move_bytes>(line + offset, step, rows + tap_row * piece_bytes_ + offset, unrolled_bytes(), count);
      }
    });
    static constexpr std::array<std::byte, word_bytes> zeros{};
    move_each<word_bytes>(zeros.data(), 0, rows + windows_.taps() * piece_bytes_, unrolled_bytes(), count);
    rows += count * unrolled_bytes();
    pixel += count;
  }
}

std::int64_t Direct::unrolled_bytes() const { return terms_ * word_bytes + move_bytes; }

/// The Gemm has all that the groups have in common.
void Direct::multiply_groups(const Operands& operands, const Block& block, Gemm gemm) const {
  const Source left = gemm.left;
  for (std::int64_t strip = block.strips.begin; strip < block.strips.end;) {
    const std::int64_t group = strip / group_strips_;
    const std::int64_t count = std::min(block.strips.end, (group + 1) * group_strips_) - strip;
    const std::int64_t first = strip % group_strips_ * format_.tile_width;
    const std::int64_t offset = first_channel(strip) - first_channel(block.strips.begin);
    gemm.columns = std::min(count * format_.tile_width, problem_.group_outputs() - first);
    gemm.left = left + group * problem_.group_inputs();
    gemm.indirection.offset = gemm.left.data - left.data;
    gemm.result = block.output + offset;
    gemm.bias = advanced(operands.weights.bias, first_channel(strip));
    const FloatPanels floats(advanced(operands.weights.packed, group * group_words()), terms_, panel_width_);
    const Weights* const weights =
        left_type_ == DType::uint8 ? operands.weights.int8[group].get() : static_cast<const Weights*>(&floats);
    multiply(gemm, *weights, first, problem_.epilogue, block.addend + offset);
    strip += count;
  }
}

}  // namespace tenon::cpu::convolution
