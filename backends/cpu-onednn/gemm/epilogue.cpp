// The part of an epilogue that runs on stored blocks.
#include "gemm/epilogue.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "gemm/weights.hpp"

namespace tenon::cpu {
namespace {

/// So many results stay in the first-level cache beside the operands.
constexpr std::int64_t cached_results = 3072;

void apply_all(const std::vector<Activation>& activations, float* values, std::int64_t count) {
  for (const Activation& activation : activations) {
    activation.apply(values, count);
  }
}

std::int64_t rows_in_cache(std::int64_t columns) {
  return std::max<std::int64_t>(cached_results / columns / tile_rows, 1) * tile_rows;
}

void compute_sums(const Gemm& gemm, const Weights& weights, std::int64_t first_column, const Epilogue& epilogue) {
  weights.multiply(gemm, first_column);
  if (const auto& step = epilogue.requantization) {
    requantize(gemm.result.floats(), gemm.rows, gemm.columns, gemm.result_stride, step->quantization,
               step->bias.empty() ? nullptr : &step->bias[first_column]);
  }
}

/// Has a block of floats meet its addend in an Add or a Mul.
void combine_late(const Transfer& block, Loop combine) {
  if (block.source.is_quantized()) {
    add_values(block);
    return;
  }
  std::array<float, cached_results / tile_rows> widened;
  for (std::int64_t row = 0; row < block.rows; ++row) {
    Source addend = block.source + row * block.source_stride;
    if (addend.is_bfloat16()) {
      copy_values({addend, 0, widened.data(), 0, 1, block.columns});
      addend = widened.data();
    }
    float* const results = block.target.floats() + row * block.target_stride;
    combine({{results, addend.floats()}, results, block.columns});
  }
}

/// Passes the results through a buffer of floats, a block at a time.
void multiply_buffered(const Gemm& gemm, const Weights& weights, std::int64_t first_column, const Epilogue& epilogue,
                       Source addend) {
  // Weights that are not cached are read once, so each of their panels meets as many rows as possible.
  constexpr std::int64_t tall_rows = 36 * tile_rows;
  constexpr std::int64_t tall_columns = 2 * widest_panel;
  alignas(cache_line) std::array<float, tall_rows * tall_columns> buffer;
  const bool is_tall = !gemm.is_right_cached && gemm.rows > tile_rows;
  const std::int64_t columns = std::min(gemm.columns, is_tall ? tall_columns : cached_results / tile_rows);
  const std::int64_t rows = is_tall ? tall_rows : rows_in_cache(columns);
  const std::int64_t stride = gemm.result_stride;
  for (std::int64_t row = 0; row < gemm.rows; row += rows) {
    for (std::int64_t column = 0; column < gemm.columns; column += columns) {
      Gemm part = gemm.row_range(row, std::min(rows, gemm.rows - row))
                      .column_range(column, std::min(columns, gemm.columns - column));
      const Target result = std::exchange(part.result, buffer.data());
      part.result_stride = part.columns;
      const Transfer addends{
          addend + (row * stride + column), stride, buffer.data(), part.columns, part.rows, part.columns};
      const bool adds_early = addend && !addend.is_quantized() && epilogue.combine == nullptr;
      if (adds_early) {
        copy_values(addends);
        part.addend = buffer.data();
      }
      compute_sums(part, weights, first_column + column, epilogue);
      apply_all(epilogue.activations, buffer.data(), part.rows * part.columns);
      if (addend && !adds_early) {
        combine_late(addends, epilogue.combine);
      }
      apply_all(epilogue.late_activations, buffer.data(), part.rows * part.columns);
      copy_values({buffer.data(), part.columns, result, stride, part.rows, part.columns});
    }
  }
}

}  // namespace

void Epilogue::append(const Activation& activation) {
  using Kind = kit::Activation::Kind;
  if (is_empty() && activation.kind == Kind::relu) {
    clamp = {0, std::numeric_limits<float>::infinity()};
  } else if (is_empty() && activation.kind == Kind::clip && !std::isunordered(activation.alpha, activation.beta)) {
    clamp = {activation.alpha, activation.beta};
  } else {
    (combine != nullptr ? late_activations : activations).push_back(activation);
  }
}

Quantization Epilogue::take_quantization() {
  std::vector<Activation>& last = combine != nullptr ? late_activations : activations;
  if (!last.back().table) {
    last.pop_back();
  }
  return std::exchange(quantization, std::nullopt).value();
}

void Epilogue::finish(float* block, const float* addend, std::int64_t rows, std::int64_t columns,
                      std::int64_t stride) const {
  if (!needs_finish()) {
    return;
  }
  if (columns == stride) {
    columns *= std::exchange(rows, 1);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; column += cached_results) {
      const std::int64_t start = row * stride + column;
      const std::int64_t count = std::min(cached_results, columns - column);
      apply_all(activations, block + start, count);
      if (combine != nullptr) {
        combine({{block + start, addend + start}, block + start, count});
      }
      apply_all(late_activations, block + start, count);
    }
  }
}

void multiply(Gemm& gemm, const Weights& weights, std::int64_t first_column, const Epilogue& epilogue,
              const Source& addend) {
  gemm.clamp = epilogue.clamp;
  const bool is_narrow = (addend && addend.is_bfloat16()) || gemm.result.is_bfloat16();
  if (is_narrow && gemm.left.is_bfloat16() && !epilogue.needs_finish() && !epilogue.requantization) {
    gemm.addend = addend;
    weights.multiply(gemm, first_column);
    return;
  }
  if (is_narrow || addend.is_quantized() || gemm.result.is_quantized()) {
    gemm.addend = {};
    multiply_buffered(gemm, weights, first_column, epilogue, addend);
    return;
  }
  gemm.addend = epilogue.early(addend.floats());
  const auto run_rows = [&](const Gemm& part, std::int64_t row) {
    compute_sums(part, weights, first_column, epilogue);
    epilogue.finish(part.result.floats(), advanced(addend.floats(), row * part.result_stride), part.rows, part.columns,
                    part.result_stride);
  };
  if (!gemm.is_right_cached || !epilogue.needs_finish()) {
    run_rows(gemm, 0);
    return;
  }
  const std::int64_t rows = rows_in_cache(gemm.columns);
  for (std::int64_t row = 0; row < gemm.rows; row += rows) {
    run_rows(gemm.row_range(row, std::min(rows, gemm.rows - row)), row);
  }
}

}  // namespace tenon::cpu
