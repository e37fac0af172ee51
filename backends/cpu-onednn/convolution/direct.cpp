// Divides a direct convolution into tasks, and finds the windows of each.
#include "convolution/direct.hpp"

#include <algorithm>
#include <vector>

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
      pixels_(windows_.batch * windows_.output_pixels()),
      terms_(windows_.taps() * problem.group_inputs()),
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

/// Each part of the rows reads all the weights, and each part of the panels all the input, so the smaller of the two
/// is the one to read again.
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
  if (packed_floats() <= std::max(resident_weights, pixels_ * problem_.inputs / 2)) {
    row_parts_ = std::min(round_up(row_parts_, wanted), tiles);
  }
  panel_parts_ = std::min(divide_up(wanted, row_parts_), panels);
  const auto is_uneven = [&](std::int64_t tasks) { return tasks < 2 * wanted && tasks % problem_.threads != 0; };
  while (wanted >= problem_.threads && panel_parts_ < panels && is_uneven(row_parts_ * panel_parts_)) {
    ++panel_parts_;
  }
  task_rows_ = divide_up(tiles, row_parts_) * tile_rows;
}

std::int64_t Direct::first_channel(std::int64_t panel) const {
  return panel / group_panels_ * problem_.group_outputs() + panel % group_panels_ * format_.width;
}

void Direct::pack(kit::Host host, const Filter& filter, float* packed) const {
  const std::int64_t grain = divide_up(least_task_work / 4, terms_ * format_.width);
  host.parallel_ranges(problem_.groups * group_panels_, grain, [&](std::int64_t first, std::int64_t end, int) {
    std::vector<float> rows(terms_ * format_.width);
    for (std::int64_t panel = first; panel < end; ++panel) {
      pack_panel(filter, panel, rows, packed);
    }
  });
}

void Direct::pack_panel(const Filter& filter, std::int64_t panel, std::span<float> rows, float* packed) const {
  const std::int64_t first = panel % group_panels_ * format_.width;
  const std::int64_t columns = std::min(format_.width, problem_.group_outputs() - first);
  const std::int64_t width = round_up(columns, format_.lanes);
  for (std::int64_t column = 0; column < columns; ++column) {
    filter(first_channel(panel) + column, rows.subspan(column * terms_, terms_));
  }
  std::ranges::fill(rows.subspan(columns * terms_), 0.0F);

  const std::int64_t taps = problem_.windows.taps();
  const std::int64_t channels = problem_.group_inputs();
  float* target = packed + panel / group_panels_ * group_floats_ + first * terms_;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      for (std::int64_t column = 0; column < width; ++column) {
        target[(tap * channels + channel) * width + column] = rows[column * terms_ + channel * taps + tap];
      }
    }
  }
}

// Scratch memory holds a pixel of zeros, each worker's table of windows, and the copy of the input.

std::size_t Direct::zeros_bytes() const {
  return gathers_ ? round_up<std::size_t>(problem_.inputs * sizeof(float), cache_line) : 0;
}

std::size_t Direct::table_bytes() const {
  return gathers_ ? round_up<std::size_t>(task_rows_ * windows_.taps() * sizeof(const float*), cache_line) : 0;
}

std::size_t Direct::scratch_bytes() const {
  return zeros_bytes() + problem_.threads * table_bytes() + (copy_ ? copy_->bytes() : 0);
}

Operands Direct::begin(kit::Host host, Operands operands) const {
  std::fill_n(operands.scratch, zeros_bytes(), std::byte{0});
  if (copy_) {
    auto* padded = reinterpret_cast<float*>(operands.scratch + zeros_bytes() + problem_.threads * table_bytes());
    copy_->run(host, operands.input, padded);
    operands.input = padded;
  }
  return operands;
}

void Direct::run(kit::Host host, const Operands& operands) const {
  const Operands begun = begin(host, operands);
  host.parallel_for(row_parts_ * panel_parts_, [&](std::int64_t task, int worker) {
    const Range tiles = Range{0, divide_up(pixels_, tile_rows)}.part(task % row_parts_, row_parts_);
    const Range pixels{tiles.begin * tile_rows, std::min(tiles.end * tile_rows, pixels_)};
    const Range panels = Range{0, problem_.groups * group_panels_}.part(task / row_parts_, panel_parts_);
    const std::int64_t offset = pixels.begin * problem_.outputs + first_channel(panels.begin);
    compute(begun, {pixels, panels, advanced(begun.addend, offset), begun.output + offset, problem_.outputs}, worker);
  });
}

void Direct::compute(const Operands& operands, const Block& block, int worker) const {
  if (!gathers_) {
    multiply_panels(operands, block, nullptr);
    return;
  }
  auto* table = reinterpret_cast<const float**>(operands.scratch + zeros_bytes() + worker * table_bytes());
  for (std::int64_t first = block.pixels.begin; first < block.pixels.end; first += task_rows_) {
    const Range pixels{first, std::min(first + task_rows_, block.pixels.end)};
    const std::int64_t offset = (first - block.pixels.begin) * block.stride;
    locate_windows(operands, pixels, table);
    multiply_panels(operands,
                    {pixels, block.panels, advanced(block.addend, offset), block.output + offset, block.stride}, table);
  }
}

/// Fills a table of [taps][pixels] with the input pixel that each tap of each window reads.
void Direct::locate_windows(const Operands& operands, Range pixels, const float** table) const {
  const Axis width = windows_.width;
  const std::int64_t channels = problem_.inputs;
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

void Direct::multiply_panels(const Operands& operands, const Block& block, const float* const* table) const {
  Product product{
      .rows = block.pixels.size(),
      .segments = windows_.taps(),
      .segment_terms = terms_ / windows_.taps(),
      .input_stride = problem_.inputs,
      .gather = table,
      .epilogue = &problem_.epilogue,
      .output_stride = block.stride,
      .streams_weights = group_floats_ > resident_weights,
  };
  for (std::int64_t panel = block.panels.begin; panel < block.panels.end;) {
    const std::int64_t group = panel / group_panels_;
    const std::int64_t count = std::min(block.panels.end, (group + 1) * group_panels_) - panel;
    const std::int64_t first = panel % group_panels_ * format_.width;
    const std::int64_t offset = first_channel(panel) - first_channel(block.panels.begin);
    product.columns = std::min(count * format_.width, problem_.group_outputs() - first);
    product.gather_offset = group * problem_.group_inputs();
    product.input = gathers_ ? nullptr : operands.input + block.pixels.begin * problem_.inputs + product.gather_offset;
    product.weights = operands.weights + group * group_floats_ + first * terms_;
    product.bias = advanced(operands.bias, first_channel(panel));
    product.addend = advanced(block.addend, offset);
    product.output = block.output + offset;
    multiply(product);
    panel += count;
  }
}

}  // namespace tenon::cpu::convolution
