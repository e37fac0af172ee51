// Divides a direct convolution into tasks, and finds the windows of each.
#include "convolution/direct.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "convolution/codes.hpp"
#include "movement/transpose.hpp"

namespace tenon::cpu::convolution {
namespace {

/// In floats: a third to a half of a second-level cache each.
constexpr std::int64_t resident_weights = 48 << 10;
constexpr std::int64_t resident_inputs = 64 << 10;
constexpr std::int64_t fewest_task_rows = 10 * tile_rows;
constexpr std::int64_t most_task_rows = 36 * tile_rows;
/// Multiplications that are worth handing to a thread.
constexpr std::int64_t least_task_work = 100'000;
/// More tasks than threads even out a thread that starts late or runs slowly.
constexpr std::int64_t tasks_per_thread = 4;

/// An int32 holds the sum of so many products of two differences of codes.
constexpr std::int64_t most_code_terms = INT32_MAX / (255 * 255);
constexpr std::int64_t words_per_thread = 8192;

bool suits_codes(const Problem& problem) {
  const std::int64_t channels = problem.group_inputs();
  return problem.input_step > 0 && channels % 2 == 0 && channels >= Direct::few_channels &&
         channels * problem.windows.taps() <= most_code_terms;
}

/// Turns [channels][taps] whole numbers into [channels / 2][taps] words that each hold two of them.
void pair_weights(const float* weights, std::int64_t channels, std::int64_t taps, float* words) {
  const auto pair = [](float first, float second) {
    const std::array codes{static_cast<std::int16_t>(first), static_cast<std::int16_t>(second)};
    return std::bit_cast<float>(codes);
  };
  // The compiler vectorises the first loop.
  for (std::int64_t word = 0; taps == 1 && word < channels / 2; ++word) {
    words[word] = pair(weights[2 * word], weights[2 * word + 1]);
  }
  for (std::int64_t channel = 0; taps > 1 && channel < channels; channel += 2) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      *words++ = pair(weights[channel * taps + tap], weights[(channel + 1) * taps + tap]);
    }
  }
}

}  // namespace

bool Direct::copies_input(const Problem& problem) {
  const Windows& windows = problem.windows;
  const auto is_compact = [](const Axis& axis) { return axis.reach() <= 2 * axis.input + axis.kernel; };
  return !problem.transposed && problem.groups == 1 && problem.inputs < few_channels && windows.width.dilation == 1 &&
         is_compact(windows.depth) && is_compact(windows.height) && is_compact(windows.width);
}

Direct::Direct(const Problem& problem)
    : problem_(problem),
      format_(panel_format()),
      windows_(problem.windows),
      uses_codes_(suits_codes(problem)),
      pixel_words_(problem.inputs / (uses_codes_ ? 2 : 1)),
      pixels_(windows_.batch * windows_.output_pixels()),
      terms_(windows_.taps() * pixel_words_ / problem.groups),
      group_panels_(divide_up(problem.group_outputs(), format_.width)),
      group_floats_(round_up(problem.group_outputs(), format_.lanes) * terms_) {
  if (copies_input(problem)) {
    windows_ = copy_.emplace(problem.windows, problem.inputs, problem.channels_first).windows();
    // With no padding left, the taps of a row of the window are one run.
    windows_.width.kernel = 1;
  }
  gathers_ = !windows_.is_pointwise();
  divide_into_tasks();
}

/// Threads take rows where they can: each then reads mostly what it wrote in the layer before, and fetching lines from
/// another core costs far more than reading the weights twice. With too few rows for that, they take panels.
void Direct::divide_into_tasks() {
  const std::int64_t tiles = divide_up(pixels_, tile_rows);
  const std::int64_t panels = problem_.groups * group_panels_;
  const double work = static_cast<double>(pixels_) * static_cast<double>(packed_floats());
  const std::int64_t most_tasks = problem_.threads > 1 ? problem_.threads * tasks_per_thread : 1;
  const auto wanted =
      static_cast<std::int64_t>(std::clamp<double>(work / least_task_work, 1, static_cast<double>(most_tasks)));

  // Neighbouring windows overlap, so each brings fewer new inputs than it has terms.
  const std::int64_t new_inputs = std::min(terms_, problem_.group_inputs() * windows_.width.stride * 2);
  row_parts_ = divide_up(pixels_, std::clamp(resident_inputs / new_inputs, fewest_task_rows, most_task_rows));
  if (packed_floats() <= resident_weights) {
    row_parts_ = std::min(round_up(row_parts_, wanted), tiles);
  } else if (pixels_ >= problem_.threads * fewest_task_rows) {
    row_parts_ = round_up<std::int64_t>(row_parts_, problem_.threads);
  }
  panel_parts_ = std::min(divide_up(wanted, row_parts_), panels);
  const auto is_uneven = [&](std::int64_t tasks) { return tasks < 2 * wanted && tasks % problem_.threads != 0; };
  while (wanted >= problem_.threads && panel_parts_ < panels && is_uneven(row_parts_ * panel_parts_)) {
    ++panel_parts_;
  }
  task_rows_ = round_up(divide_up(pixels_, row_parts_), tile_rows);
}

std::int64_t Direct::first_channel(std::int64_t panel) const {
  return panel / group_panels_ * problem_.group_outputs() + panel % group_panels_ * format_.width;
}

void Direct::pack(kit::Host host, const Filter& filter, float* packed) const {
  const std::int64_t grain = divide_up(least_task_work / 4, terms_ * format_.width);
  host.parallel_ranges(problem_.groups * group_panels_, grain, [&](std::int64_t first, std::int64_t end, int) {
    std::vector<float> rows(terms_ * format_.width);
    std::vector<float> unpaired(uses_codes_ ? 2 * terms_ : 0);
    const Filter paired = [&](std::int64_t output, std::span<float> words) {
      filter(output, unpaired);
      pair_weights(unpaired.data(), problem_.group_inputs(), problem_.windows.taps(), words.data());
    };
    for (std::int64_t panel = first; panel < end; ++panel) {
      pack_panel(uses_codes_ ? paired : filter, panel, rows, packed);
    }
  });
}

void Direct::pack_panel(const Filter& filter, std::int64_t panel, std::span<float> rows, float* packed) const {
  const std::int64_t first = panel % group_panels_ * format_.width;
  const std::int64_t columns = std::min(format_.width, problem_.group_outputs() - first);
  const std::int64_t width = round_up(columns, format_.lanes);
  read_rows(filter, first_channel(panel), columns, terms_, rows);

  const std::int64_t taps = problem_.windows.taps();
  const std::int64_t channels = terms_ / taps;
  float* target = packed + panel / group_panels_ * group_floats_ + first * terms_;
  if (taps == 1) {
    transpose_words(rows.data(), terms_, target, width, width, terms_);
    return;
  }
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    transpose_words(rows.data() + channel * taps, terms_, target + channel * width, channels * width, width, taps);
  }
}

// Scratch memory holds a pixel of zeros, a task's table of windows or codes for each worker, and a copy of the input.

std::size_t Direct::zeros_bytes() const {
  return gathers_ ? round_up<std::size_t>(pixel_words_ * sizeof(float), cache_line) : 0;
}

std::size_t Direct::worker_bytes() const {
  const std::size_t code_bytes = uses_codes_ ? pixel_words_ * sizeof(float) : 0;
  return round_up<std::size_t>(task_rows_ * (gathers_ ? windows_.taps() * sizeof(const float*) : code_bytes),
                               cache_line);
}

std::size_t Direct::copy_bytes() const {
  if (uses_codes_ && gathers_) {
    return windows_.batch * windows_.input_pixels() * pixel_words_ * sizeof(float);
  }
  return copy_ ? copy_->bytes() : 0;
}

std::size_t Direct::scratch_bytes() const { return zeros_bytes() + problem_.threads * worker_bytes() + copy_bytes(); }

Operands Direct::begin(kit::Host host, Operands operands) const {
  std::fill_n(operands.scratch, zeros_bytes(), std::byte{0});
  if (copy_bytes() == 0) {
    return operands;
  }
  auto* copy = reinterpret_cast<float*>(operands.scratch + zeros_bytes() + problem_.threads * worker_bytes());
  if (copy_) {
    copy_->run(host, operands.input, copy);
  } else {
    const auto words = static_cast<std::int64_t>(copy_bytes() / sizeof(float));
    host.parallel_ranges(words, words_per_thread, [&](std::int64_t first, std::int64_t end, int /*worker*/) {
      pair_codes(operands.input + 2 * first, 2 * (end - first), problem_.input_step, copy + first);
    });
  }
  operands.input = copy;
  return operands;
}

void Direct::run(kit::Host host, const Operands& operands) const {
  const Operands begun = begin(host, operands);
  host.parallel_for(row_parts_ * panel_parts_, [&](std::int64_t task, int worker) {
    const Range pixels = Range{0, pixels_}.part(task / panel_parts_, row_parts_);
    const Range panels = Range{0, problem_.groups * group_panels_}.part(task % panel_parts_, panel_parts_);
    const std::int64_t offset = pixels.begin * problem_.outputs + first_channel(panels.begin);
    compute(begun, {pixels, panels, advanced(begun.addend, offset), begun.output + offset, problem_.outputs}, worker);
  });
}

void Direct::compute(const Operands& operands, const Block& block, int worker) const {
  std::byte* own = operands.scratch + zeros_bytes() + worker * worker_bytes();
  const std::int64_t most_rows = gathers_ || uses_codes_ ? task_rows_ : block.pixels.size();
  for (std::int64_t first = block.pixels.begin; first < block.pixels.end; first += most_rows) {
    const Range pixels{first, std::min(first + most_rows, block.pixels.end)};
    Product product{
        .rows = pixels.size(),
        .segments = windows_.taps(),
        .segment_terms = terms_ / windows_.taps(),
        .input_stride = pixel_words_,
        .epilogue = &problem_.epilogue,
        .output_stride = block.stride,
        .multiplies_codes = uses_codes_,
        .streams_weights = group_floats_ > resident_weights,
    };
    if (gathers_) {
      auto* table = reinterpret_cast<const float**>(own);
      locate_windows(operands, pixels, table);
      product.gather = table;
      product.zeros = reinterpret_cast<const float*>(operands.scratch);
    } else if (uses_codes_) {
      auto* words = reinterpret_cast<float*>(own);
      pair_codes(operands.input + first * problem_.inputs, pixels.size() * problem_.inputs, problem_.input_step, words);
      product.input = words;
    } else {
      product.input = operands.input + first * pixel_words_;
    }
    const std::int64_t offset = (first - block.pixels.begin) * block.stride;
    multiply_panels(
        operands, {pixels, block.panels, advanced(block.addend, offset), block.output + offset, block.stride}, product);
  }
}

/// Fills a table of [taps][pixels] with the input pixel that each tap of each window reads.
void Direct::locate_windows(const Operands& operands, Range pixels, const float** table) const {
  const Axis width = windows_.width;
  const std::int64_t channels = pixel_words_;
  std::fill_n(table, pixels.size() * windows_.taps(), reinterpret_cast<const float*>(operands.scratch));
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const std::int64_t first = pixel % width.output;
    const std::int64_t count = std::min(width.output - first, pixels.end - pixel);
    windows_.for_each_source_row(pixel / width.output, [&](std::int64_t input_row, std::int64_t tap_row) {
      const float* line = operands.input + input_row * width.input * channels;
      for (std::int64_t tap = 0; tap < width.kernel; ++tap) {
        const float** entries = table + (tap_row * width.kernel + tap) * pixels.size() + (pixel - pixels.begin);
        for (std::int64_t index = 0; index < count; ++index) {
          if (const std::int64_t x = width.source(first + index, tap); width.holds(x)) {
            entries[index] = line + x * channels;
          }
        }
      }
    });
    pixel += count;
  }
}

/// The product has all that the groups have in common.
void Direct::multiply_panels(const Operands& operands, const Block& block, Product product) const {
  for (std::int64_t panel = block.panels.begin; panel < block.panels.end;) {
    const std::int64_t group = panel / group_panels_;
    const std::int64_t count = std::min(block.panels.end, (group + 1) * group_panels_) - panel;
    const std::int64_t first = panel % group_panels_ * format_.width;
    const std::int64_t offset = first_channel(panel) - first_channel(block.panels.begin);
    product.columns = std::min(count * format_.width, problem_.group_outputs() - first);
    product.input_offset = group * pixel_words_ / problem_.groups;
    product.weights = operands.weights.packed + group * group_floats_ + first * terms_;
    product.bias = advanced(operands.weights.bias, first_channel(panel));
    product.code_scale = uses_codes_ ? advanced(operands.weights.code_scale, first_channel(panel)) : nullptr;
    product.addend = advanced(block.addend, offset);
    product.output = block.output + offset;
    multiply(product);
    panel += count;
  }
}

}  // namespace tenon::cpu::convolution
