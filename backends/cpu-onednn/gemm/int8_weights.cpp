// Packs 8-bit weights as int8 in groups of four, and fills each panel's tables.
#include "gemm/int8_weights.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/transpose.hpp"

namespace tenon::cpu {
namespace {

/// Times the largest input, two weights with this sum still fit an int16.
constexpr int largest_pair = 128;

/// Writes one group of a panel from four rows. The compiler vectorises this loop.
void interleave(std::array<const std::byte*, dot_bytes> sources, std::int64_t first, std::int64_t columns,
                std::byte flip, std::byte* __restrict target) {
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t index = 0; index < dot_bytes; ++index) {
      target[dot_bytes * column + index] = sources[index][first + column] ^ flip;
    }
  }
}

/// Adds one group of a panel to the sums of its columns, and gives the largest magnitude of a pair of neighbours.
[[gnu::always_inline]] inline int add_group(const std::byte* weights, std::int64_t width,
                                            std::int32_t* __restrict sums) {
  int largest = 0;
  for (std::int64_t column = 0; column < width; ++column) {
    // The compiler vectorises shifts of whole words, and not loads of single bytes.
    std::int32_t word = 0;
    std::memcpy(&word, weights + column * dot_bytes, sizeof word);
    const int low = (word << 24 >> 24) + (word << 16 >> 24);
    const int high = (word << 8 >> 24) + (word >> 24);
    sums[column] = static_cast<std::int32_t>(static_cast<std::uint32_t>(sums[column]) + low + high);
    largest = std::max(largest, std::max(std::abs(low), std::abs(high)));
  }
  return largest;
}

class Int8Weights final : public Weights {
 public:
  Int8Weights(const ConstantMatrix& matrix, std::span<const float> scales, std::span<const float> zero_points,
              TapOrder order, std::int64_t first_column = 0)
      : piece_groups_(divide_up(matrix.depth / order.pieces, dot_bytes)),
        groups_(order.pieces * piece_groups_),
        shift_(128 - uint8_shift(matrix.tensor.dtype())),
        buffer_(allocate_weights(packed_size(groups_, std::ssize(zero_points)) * dot_bytes)),
        tables_(divide_up(std::ssize(zero_points), width_)) {
    const std::vector<std::int64_t> rows = source_rows(matrix.depth, order);
    consume_in_slabs(matrix, [&](const Slab& slab) {
      if (matrix.is_transposed) {
        pack_columns(slab, rows.data());
      } else {
        pack_rows(slab, first_column, std::ssize(zero_points));
      }
    });
    for (std::int64_t column = 0; column < std::ssize(zero_points); ++column) {
      Int8Panel& table = tables_[column / width_];
      const std::int32_t zero_point = static_cast<std::int32_t>(zero_points[column]) - shift_;
      table.scales[column % width_] = scales.empty() ? 1 : scales[column];
      table.zero_points[column % width_] = zero_point;
      table.sums[column % width_] = static_cast<std::int32_t>(-zero_point * matrix.depth);
      has_zero_points_ = has_zero_points_ || zero_point != 0;
    }
    std::vector<std::vector<std::int64_t>> saturating(tables_.size());
    const std::int64_t grain = divide_up<std::int64_t>(1024, groups_);
    matrix.node.host().parallel_ranges(std::ssize(tables_), grain, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t panel = begin; panel < end; ++panel) {
        saturating[panel] = add_up(panel);
      }
    });
    if (dot_ == Dot::saturating) {
      avoid_saturation(saturating);
    }
  }

  void multiply(const Gemm& gemm, std::int64_t first_column) const override {
    const std::int64_t row_bytes = width_ * dot_bytes;
    multiply_panels(gemm, {buffer_.get(), groups_ * row_bytes, row_bytes, tables_.data(), has_zero_points_, dot_},
                    first_column);
  }

 private:
  std::byte* group_at(std::int64_t group, std::int64_t column) const {
    return buffer_.get() + ((column / width_ * groups_ + group) * width_ + column % width_) * dot_bytes;
  }

  /// For each packed row, the stored one. The rows that fill a piece's last group have -1, and stay zero.
  std::vector<std::int64_t> source_rows(std::int64_t depth, TapOrder order) const {
    std::vector<std::int64_t> rows(groups_ * dot_bytes, -1);
    const std::int64_t channels = depth / order.taps;
    const std::int64_t piece_taps = order.taps / order.pieces;
    for (std::int64_t tap = 0; tap < order.taps; ++tap) {
      const std::int64_t first = tap / piece_taps * piece_groups_ * dot_bytes + tap % piece_taps * channels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        rows[first + channel] = channel * order.taps + tap;
      }
    }
    return rows;
  }

  void pack_columns(const Slab& slab, const std::int64_t* rows) const {
    const std::uint32_t flips = shift_ * 0x01010101U;
    const std::int64_t row_bytes = width_ * dot_bytes;
    const std::int64_t* const end = rows + groups_ * dot_bytes;
    for (std::int64_t column = 0; column < slab.columns; ++column) {
      const std::byte* const source = slab.data + column * slab.rows;
      std::byte* target = group_at(0, slab.first_column + column);
      for (const std::int64_t* group = rows; group != end; group += dot_bytes, target += row_bytes) {
        std::uint32_t word = 0;
        if (group[1] == group[0] + 1 && group[2] == group[0] + 2 && group[3] == group[0] + 3) {
          std::memcpy(&word, source + group[0], sizeof word);
        } else {
          for (std::int64_t index = 0; index < dot_bytes; ++index) {
            word |= (group[index] < 0 ? shift_ : std::to_integer<std::uint32_t>(source[group[index]])) << 8 * index;
          }
        }
        word ^= flips;
        std::memcpy(target, &word, sizeof word);
      }
    }
  }

  void pack_rows(const Slab& slab, std::int64_t first_column, std::int64_t columns) const {
    const auto flip = static_cast<std::byte>(shift_);
    const std::vector<std::byte> zeros(slab.columns, flip);
    for (std::int64_t row = 0; row < slab.rows; row += dot_bytes) {
      std::array<const std::byte*, dot_bytes> sources{};
      for (std::int64_t index = 0; index < dot_bytes; ++index) {
        sources[index] = row + index < slab.rows ? slab.data + (row + index) * slab.columns : zeros.data();
      }
      for (std::int64_t first = 0; first < columns; first += width_) {
        interleave(sources, first_column + first, std::min(width_, columns - first), flip,
                   group_at((slab.first_row + row) / dot_bytes, first));
      }
    }
  }

  /// Adds each column's weights to its sum, and lists the groups that would saturate.
  std::vector<std::int64_t> add_up(std::int64_t panel) {
    std::vector<std::int64_t> saturating;
    for (std::int64_t group = 0; group < groups_; ++group) {
      const int largest = add_group(group_at(group, panel * width_), width_, tables_[panel].sums.data());
      if (dot_ == Dot::saturating && largest > largest_pair) {
        saturating.push_back(group);
      }
    }
    return saturating;
  }

  /// Moves weights out of these groups of each panel, unless so many extra groups would be slower than widening.
  void avoid_saturation(const std::vector<std::vector<std::int64_t>>& saturating) {
    std::int64_t count = 0;
    for (const std::vector<std::int64_t>& groups : saturating) {
      count += std::ssize(groups);
    }
    if (2 * count > groups_ * std::ssize(tables_)) {
      dot_ = Dot::widening;
      return;
    }
    for (std::int64_t panel = 0; panel < std::ssize(tables_); ++panel) {
      for (const std::int64_t group : saturating[panel]) {
        auto* const weights = reinterpret_cast<std::int8_t*>(group_at(group, panel * width_));
        Int8Panel::ExtraGroup extra{group / piece_groups_, group % piece_groups_ * dot_bytes, {}};
        for (std::int64_t second = 1; second < width_ * dot_bytes; second += 2) {
          if (std::abs(weights[second - 1] + weights[second]) > largest_pair) {
            std::swap(weights[second], extra.weights[second]);
          }
        }
        tables_[panel].extra_groups.push_back(extra);
      }
    }
  }

  Dot dot_ = gemm_format().fastest_dot;
  std::int64_t width_ = gemm_format().panel_width;
  std::int64_t piece_groups_;
  std::int64_t groups_;  ///< In each column.
  int shift_;            ///< Taking it off the weights and their zero points makes uint8 fit int8.
  WeightBuffer buffer_;
  std::vector<Int8Panel> tables_;
  bool has_zero_points_ = false;
};

}  // namespace

std::unique_ptr<Weights> pack_int8_weights(const ConstantMatrix& matrix, std::span<const float> scales,
                                           std::span<const float> zero_points, TapOrder order) {
  return std::make_unique<Int8Weights>(matrix, scales, zero_points, order);
}

std::unique_ptr<Weights> pack_int8_columns(const ConstantMatrix& matrix, std::int64_t first_column,
                                           std::span<const float> scales, std::span<const float> zero_points) {
  return std::make_unique<Int8Weights>(matrix, scales, zero_points, TapOrder(), first_column);
}

/// The workspace holds the panels, a copy of the matrix as int8 in its own order, and the tables.
std::int64_t Int8Operand::workspace_bytes(std::int64_t depth, std::int64_t columns) {
  return 2 * packed_size(round_up(depth, dot_bytes), columns) +
         divide_up(columns, gemm_format().panel_width) * std::int64_t{sizeof(Int8Panel)};
}

Int8Operand::Int8Operand(const Matrix& matrix, std::int64_t depth, std::int64_t columns, std::byte* workspace) {
  const GemmFormat format = gemm_format();
  const std::int64_t width = format.panel_width;
  const std::int64_t groups = divide_up(depth, dot_bytes);
  const std::int64_t padded_depth = groups * dot_bytes;
  const std::int64_t padded_columns = round_up(columns, width);
  const std::int64_t bytes = padded_depth * padded_columns;
  const Target copy(workspace + bytes, DType::int8, matrix.values.quantization);
  auto* const tables = reinterpret_cast<Int8Panel*>(workspace + 2 * bytes);
  const std::int32_t zero_point = copy.quantization.zero_point - uint8_shift(DType::int8);
  // Looking for the pairs that would saturate costs more than widening does.
  const Dot dot = format.fastest_dot == Dot::vnni ? Dot::vnni : Dot::widening;
  panels_ = {workspace, padded_depth * width, width * dot_bytes, tables, zero_point != 0, dot};

  if (bytes != depth * columns) {
    std::fill_n(copy.data, bytes, std::byte{0});
  }
  const bool is_transposed = matrix.column_stride > 1;
  copy_values(is_transposed ? Transfer{matrix.values, matrix.column_stride, copy, padded_depth, columns, depth}
                            : Transfer{matrix.values, matrix.row_stride, copy, padded_columns, depth, columns});
  for (std::int64_t first = 0; first < columns; first += width) {
    std::byte* const panel = workspace + first * padded_depth;
    if (is_transposed) {
      transpose_words(copy.data + first * padded_depth, groups, panel, width, width, groups);
    }
    // It never gets an extra group, so it owns nothing and needs no destruction.
    Int8Panel& table = *std::construct_at(tables + first / width);
    table.scales.fill(copy.quantization.scale);
    table.zero_points.fill(zero_point);
    table.sums.fill(static_cast<std::int32_t>(-zero_point * depth));
    for (std::int64_t group = 0; group < groups; ++group) {
      std::byte* const weights = panel + group * panels_.row_bytes;
      if (const std::byte* const row = copy.data + group * dot_bytes * padded_columns; !is_transposed) {
        interleave({row, row + padded_columns, row + 2 * padded_columns, row + 3 * padded_columns}, first, width,
                   std::byte{0}, weights);
      }
      add_group(weights, width, table.sums.data());
    }
  }
}

}  // namespace tenon::cpu
