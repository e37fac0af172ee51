// Divides a direct convolution into tasks, and finds the windows of each.
#include "convolution/direct.hpp"

#include <algorithm>
#include <vector>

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

/// Floats of results that stay in the first-level cache beside the operands.
constexpr std::int64_t staged_floats = 3072;

Terms terms_of(const Problem& problem) {
  const std::int64_t channels = problem.group_inputs();
  if (!problem.input_coding || channels * problem.windows.taps() > most_int8_terms) {
    return Terms::floats;
  }
  if (Direct::copies_input(problem)) {
    // A quad costs as much as two floats.
    return problem.suits_quads && channels > 2 ? Terms::quads : Terms::floats;
  }
  if (channels < Direct::few_channels || channels % 2 != 0) {
    return Terms::floats;
  }
  return problem.suits_quads && channels % 4 == 0 ? Terms::quads : Terms::pairs;
}

Storage storage_for(Terms terms) {
  if (terms == Terms::floats) {
    return Storage::floats;
  }
  return terms == Terms::pairs ? Storage::shorts : Storage::bytes;
}

std::size_t whole_lines(std::int64_t bytes) { return round_up<std::size_t>(bytes, cache_line); }

/// The same product for some of its rows and columns, which start a panel. It has no output yet.
Product part_of(Product product, Range rows, Range columns, std::int64_t panel_width) {
  product.rows = rows.size();
  product.columns = columns.size();
  if (product.gather != nullptr) {
    product.gather += rows.begin;
  } else {
    product.input += rows.begin * product.input_stride;
  }
  product.weights += columns.begin * product.segments * product.segment_terms;
  product.bias = advanced(product.bias, columns.begin);
  if (product.terms != Terms::floats) {
    product.code_scale += columns.begin;
    product.code_panels += columns.begin / panel_width;
  }
  return product;
}

}  // namespace

bool Direct::copies_input(const Problem& problem) {
  const Windows& windows = problem.windows;
  const auto is_compact = [](const Axis& axis) { return axis.reach() <= 2 * axis.input + axis.kernel; };
  return !problem.transposed && problem.groups == 1 && problem.inputs < few_channels && windows.width.dilation == 1 &&
         is_compact(windows.depth) && is_compact(windows.height) && is_compact(windows.width);
}

bool Direct::writes_codes(const Problem& problem) {
  return problem.input_coding && !problem.transposed && !problem.is_depthwise();
}

Direct::Direct(const Problem& problem)
    : problem_(problem),
      format_(panel_format()),
      windows_(problem.windows),
      kind_(terms_of(problem)),
      storage_(storage_for(kind_)),
      channels_(round_up(problem.inputs, static_cast<std::int64_t>(kind_))),
      pixel_words_(channels_ / static_cast<std::int64_t>(kind_)),
      pixels_(windows_.batch * windows_.output_pixels()),
      terms_(windows_.taps() * pixel_words_ / problem.groups),
      group_panels_(divide_up(problem.group_outputs(), format_.width)),
      group_floats_(round_up(problem.group_outputs(), format_.lanes) * terms_) {
  if (copies_input(problem)) {
    windows_ = copy_.emplace(problem.windows, problem.inputs, channels_, problem.channels_first).windows();
    // With no padding left, the taps of a row of the window are one run.
    windows_.width.kernel = 1;
  }
  gathers_ = !windows_.is_pointwise();
  divide_into_tasks();
  if (writes_codes(problem)) {
    before_addend_ = problem.epilogue;
    before_addend_.adds_late = false;
    before_addend_.late_activations.clear();
    // Weights that stream are read once, so each of their panels meets all the rows.
    const std::int64_t widest = streams_weights() ? std::max(cache_line, format_.width) : staged_floats / tile_rows;
    staged_columns_ = std::min(widest, problem.group_outputs());
    staged_rows_ = streams_weights() ? task_rows_ : staged_floats / staged_columns_ / tile_rows * tile_rows;
  }
  plan_scratch();
}

Packing Direct::packing() const {
  if (kind_ == Terms::floats) {
    return Packing::panels;
  }
  return kind_ == Terms::pairs ? Packing::pair_panels : Packing::quad_panels;
}

bool Direct::streams_weights() const { return group_floats_ > resident_weights; }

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
    std::vector<float> numbers(kind_ != Terms::floats ? static_cast<std::int64_t>(kind_) * terms_ : 0);
    const Filter as_words = [&](std::int64_t output, std::span<float> words) {
      filter(output, std::span(numbers).first(problem_.group_inputs() * problem_.windows.taps()));
      pack_words(kind_, numbers, problem_.windows.taps(), words);
    };
    for (std::int64_t panel = first; panel < end; ++panel) {
      pack_panel(kind_ != Terms::floats ? as_words : filter, panel, rows, packed);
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

std::vector<CodePanel> Direct::tabulate(kit::Host host, float* packed) const {
  std::vector<CodePanel> panels(kind_ != Terms::floats ? problem_.groups * group_panels_ : 0);
  const std::int64_t grain = divide_up(least_task_work / 4, terms_ * format_.width);
  host.parallel_ranges(std::ssize(panels), grain, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t panel = begin; panel < end; ++panel) {
      const std::int64_t first = panel % group_panels_ * format_.width;
      const std::int64_t width = round_up(std::min(format_.width, problem_.group_outputs() - first), format_.lanes);
      const std::span words(packed + panel / group_panels_ * group_floats_ + first * terms_, width * terms_);
      panels[panel] = tabulate_panel(kind_, format_.quads, words, terms_ / windows_.taps(), width);
    }
  });
  return panels;
}

void Direct::plan_scratch() {
  constexpr std::int64_t word = sizeof(float);
  const bool converts = problem_.input_storage != storage_;
  const std::int64_t input_pixels = windows_.batch * windows_.input_pixels();
  const std::int64_t converted_row_bytes = converts ? pixel_words_ * word : 0;
  const std::int64_t table_row_bytes = windows_.taps() * std::int64_t{sizeof(const float*)};
  workers_start_ = gathers_ ? whole_lines(pixel_words_ * word) : 0;
  staged_offset_ = whole_lines(task_rows_ * (gathers_ ? table_row_bytes : converted_row_bytes));
  worker_bytes_ = staged_offset_ + whole_lines(staged_rows_ * staged_columns_ * word);
  copy_start_ = workers_start_ + problem_.threads * worker_bytes_;
  converted_start_ = copy_start_ + (copy_ ? whole_lines(input_pixels * channels_ * word) : 0);
  scratch_bytes_ = converted_start_ + (gathers_ ? input_pixels * converted_row_bytes : 0);
}

Operands Direct::begin(kit::Host host, Operands operands) const {
  if (copy_) {
    copy_->run(host, operands.input.floats(), reinterpret_cast<float*>(operands.scratch + copy_start_));
    operands.input.data = operands.scratch + copy_start_;
  }
  if (!gathers_) {
    return operands;
  }
  const Coding coding = operands.input.coding;
  if (kind_ == Terms::pairs) {
    std::fill_n(reinterpret_cast<std::int16_t*>(operands.scratch), channels_, coding.zero);
  } else {
    std::fill_n(operands.scratch, workers_start_, static_cast<std::byte>(kind_ == Terms::quads ? coding.zero : 0));
  }
  if (operands.input.storage != storage_) {
    const Target converted(operands.scratch + converted_start_, storage_, coding);
    copy_values(host, operands.input, converted, windows_.batch * windows_.input_pixels() * channels_);
    operands.input = converted.readable();
  }
  return operands;
}

void Direct::run(kit::Host host, const Operands& operands) const {
  const Operands begun = begin(host, operands);
  host.parallel_for(row_parts_ * panel_parts_, [&](std::int64_t task, int worker) {
    const Range pixels = Range{0, pixels_}.part(task / panel_parts_, row_parts_);
    const Range panels = Range{0, problem_.groups * group_panels_}.part(task % panel_parts_, panel_parts_);
    const std::int64_t offset = pixels.begin * problem_.outputs + first_channel(panels.begin);
    compute(begun, {pixels, panels, begun.addend + offset, begun.output + offset, problem_.outputs}, worker);
  });
}

void Direct::compute(const Operands& operands, const Block& block, int worker) const {
  std::byte* own = operands.scratch + workers_start_ + worker * worker_bytes_;
  const bool converts = operands.input.storage != storage_;
  const std::int64_t most_rows = gathers_ || converts ? task_rows_ : block.pixels.size();
  for (std::int64_t first = block.pixels.begin; first < block.pixels.end; first += most_rows) {
    const Range pixels{first, std::min(first + most_rows, block.pixels.end)};
    Product product{
        .rows = pixels.size(),
        .segments = windows_.taps(),
        .segment_terms = terms_ / windows_.taps(),
        .input_stride = pixel_words_,
        .epilogue = &problem_.epilogue,
        .output_stride = block.stride,
        .terms = kind_,
        .input_zero = kind_ != Terms::floats ? operands.input.coding.zero : 0,
        .streams_weights = streams_weights(),
    };
    if (gathers_) {
      auto* table = reinterpret_cast<const float**>(own);
      locate_windows(operands, pixels, table);
      product.gather = table;
      product.gather_stride = pixels.size();
      product.zeros = product.input_zero == 0 ? reinterpret_cast<const float*>(operands.scratch) : nullptr;
    } else if (converts) {
      const Target converted(own, storage_, operands.input.coding);
      copy_values({operands.input + first * channels_, 0, converted, 0, 1, pixels.size() * channels_});
      product.input = converted.floats();
    } else {
      product.input = (operands.input + first * channels_).floats();
    }
    const std::int64_t offset = (first - block.pixels.begin) * block.stride;
    multiply_panels(operands, {pixels, block.panels, block.addend + offset, block.output + offset, block.stride},
                    product, reinterpret_cast<float*>(own + staged_offset_));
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
      const float* line = operands.input.floats() + input_row * width.input * channels;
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
void Direct::multiply_panels(const Operands& operands, const Block& block, Product product, float* staged) const {
  for (std::int64_t panel = block.panels.begin; panel < block.panels.end;) {
    const std::int64_t group = panel / group_panels_;
    const std::int64_t count = std::min(block.panels.end, (group + 1) * group_panels_) - panel;
    const std::int64_t first = panel % group_panels_ * format_.width;
    const std::int64_t offset = first_channel(panel) - first_channel(block.panels.begin);
    product.columns = std::min(count * format_.width, problem_.group_outputs() - first);
    product.input_offset = group * pixel_words_ / problem_.groups;
    product.weights = operands.weights.packed + group * group_floats_ + first * terms_;
    product.bias = advanced(operands.weights.bias, first_channel(panel));
    if (kind_ != Terms::floats) {
      product.code_scale = advanced(operands.weights.code_scale, first_channel(panel));
      product.code_panels = operands.weights.code_panels + panel;
    }
    if (block.addend.is_coded() || block.output.is_coded()) {
      multiply_in_stages(product, block.addend + offset, block.output + offset, staged);
    } else {
      product.addend = (block.addend + offset).floats();
      product.output = (block.output + offset).floats();
      multiply(product);
    }
    panel += count;
  }
}

void Direct::multiply_in_stages(const Product& whole, Source addend, Target output, float* staged) const {
  const std::int64_t stride = whole.output_stride;
  for (std::int64_t row = 0; row < whole.rows; row += staged_rows_) {
    for (std::int64_t column = 0; column < whole.columns; column += staged_columns_) {
      Product part = part_of(whole, {row, std::min(row + staged_rows_, whole.rows)},
                             {column, std::min(column + staged_columns_, whole.columns)}, format_.width);
      part.epilogue = &before_addend_;
      part.output = staged;
      part.output_stride = part.columns;
      multiply(part);
      const std::int64_t offset = row * stride + column;
      if (addend) {
        add_values({addend + offset, stride, staged, part.columns, part.rows, part.columns});
      }
      for (const Activation& activation : problem_.epilogue.late_activations) {
        activation.apply(staged, part.rows * part.columns);
      }
      copy_values({staged, part.columns, output + offset, stride, part.rows, part.columns});
    }
  }
}

}  // namespace tenon::cpu::convolution
