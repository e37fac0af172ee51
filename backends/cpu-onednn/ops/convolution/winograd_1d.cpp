// Convolution along one axis by Winograd's algorithm, with about half the multiplications of the direct method.
// Weights are packed as [strips][points][panels][segments][channels][panel width], followed by two gains for each
// channel. Outputs that winograd_range.hpp finds unsafe are left to the direct method.
#include <algorithm>
#include <utility>
#include <vector>

#include "base/transpose.hpp"
#include "ops/convolution/direct.hpp"
#include "ops/convolution/winograd_1d_transforms.hpp"
#include "ops/convolution/winograd_range.hpp"

namespace tenon::cpu::convolution {
namespace {

class Winograd1d final : public Method {
 public:
  Winograd1d(const Problem& problem, WeightsOnDemand direct_weights)
      : problem_(problem),
        direct_(problem),
        direct_weights_(std::move(direct_weights)),
        tiles_(problem.windows.width),
        depth_(tiles_.segments * problem.inputs),
        strips_(divide_up(problem.outputs, format_.tile_width)),
        // Odd numbers of lines keep the rows of a GEMM, and its points, out of each other's cache sets.
        tile_stride_((divide_up(problem.inputs, line_floats) | 1) * line_floats),
        strip_width_(std::min(format_.tile_width, round_up(problem.outputs, format_.lanes))) {
    divide_into_tasks();
    const std::int64_t most_tiles = divide_up(tiles_.count, blocks_);
    stored_tiles_ = (most_tiles + tiles_.halo()) | 1;
    zeros_ = scratch_.add(problem.inputs);
    marks_ = scratch_.add<bool>(pixels(), static_cast<int>(strip_parts_));
    marking_ = scratch_.add(winograd::marking_floats(tiles_, most_tiles), problem.threads);
    table_ = scratch_.add<const std::byte*>(stored_tiles_, problem.threads);
    inputs_ = scratch_.add(tiles_.points * stored_tiles_ * tile_stride_, problem.threads);
    sums_ = scratch_.add(most_tiles * sums_stride(), problem.threads);
    direct_scratch_ = scratch_.add<std::byte>(static_cast<std::int64_t>(direct_.scratch_bytes()));
  }

  Packing packing() const override { return Packing::winograd_1d; }
  std::int64_t packed_floats() const override { return gains_offset() + 2 * problem_.inputs; }

  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    const std::int64_t width = format_.panel_width;
    const std::int64_t channels = problem_.inputs;
    const std::int64_t terms = channels * tiles_.axis.kernel;
    const std::int64_t panels = divide_up(problem_.outputs, width);
    std::vector<winograd::ChannelUse> uses(panels * channels);
    host.parallel_ranges(panels, 1, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::vector<float> rows(terms * width);
      std::vector<float> taps(rows.size());
      for (std::int64_t panel = begin; panel < end; ++panel) {
        const std::int64_t first = panel * width;
        read_rows(filter, first, std::min(width, problem_.outputs - first), terms, rows);
        transpose_words(rows.data(), terms, taps.data(), width, width, terms);
        winograd::measure_kernels(taps.data(), tiles_.axis.kernel, width,
                                  std::span(uses).subspan(panel * channels, channels));
        for (std::int64_t point = 0; point < tiles_.points; ++point) {
          const std::int64_t start = weights_offset(first / format_.tile_width, point);
          pack_point(taps.data(), point, packed + start + first % format_.tile_width * depth_);
        }
      }
    });
    winograd::combine_gains(uses, {packed + gains_offset(), packed + packed_floats()});
  }

  std::size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(kit::Host host, const Operands& operands) const override {
    const auto direct_operands = [&] {
      return Operands{operands.input,
                      {direct_weights_(host, direct_), operands.weights.bias},
                      operands.addend,
                      operands.output,
                      direct_scratch_.in(operands.scratch)};
    };
    // Some weights are unsafe on any input.
    if (!is_finite({operands.weights.packed + gains_offset(), operands.weights.packed + packed_floats()})) {
      direct_.run(host, direct_operands());
      return;
    }
    std::fill_n(zeros_.in(operands.scratch), problem_.inputs, 0.0F);
    const Range tasks{0, problem_.windows.output_rows() * blocks_ * strip_parts_};
    const std::int64_t turns = std::min(tasks.size(), turns_per_thread * problem_.threads);
    host.parallel_for(turns, [&](std::int64_t turn, int worker) {
      const Range own = tasks.part(turn, turns);
      for (std::int64_t task = own.begin; task < own.end; ++task) {
        const std::int64_t block = task / strip_parts_;
        run_block(operands, block / blocks_, Range{0, tiles_.count}.part(block % blocks_, blocks_),
                  static_cast<int>(task % strip_parts_), worker);
      }
    });
    const bool* const is_safe = marks_.in(operands.scratch);
    if (std::find(is_safe, is_safe + pixels(), false) != is_safe + pixels()) {
      direct_.run_rest(host, direct_operands(), [is_safe](std::int64_t pixel) { return is_safe[pixel]; });
    }
  }

 private:
  static constexpr std::int64_t turns_per_thread = 8;

  std::int64_t pixels() const { return problem_.windows.batch * problem_.windows.output_pixels(); }
  std::int64_t gains_offset() const { return round_up(problem_.outputs, format_.panel_width) * tiles_.points * depth_; }
  std::int64_t sums_stride() const { return (divide_up(tiles_.points * strip_width_, line_floats) | 1) * line_floats; }

  std::int64_t weights_offset(std::int64_t strip, std::int64_t point) const {
    const std::int64_t first = strip * format_.tile_width;
    const std::int64_t columns = std::min(format_.tile_width, problem_.outputs - first);
    return (first * tiles_.points + point * round_up(columns, format_.panel_width)) * depth_;
  }

  /// Threads take blocks of tiles where they can, and else divide the outputs of each block.
  void divide_into_tasks() {
    constexpr std::int64_t most_tiles = 12 * tile_rows;
    const std::int64_t rows = problem_.windows.output_rows();
    blocks_ = divide_up(tiles_.count, most_tiles);
    if (rows * blocks_ < problem_.threads) {
      strip_parts_ = std::min(strips_, divide_up<std::int64_t>(problem_.threads, rows * blocks_));
    } else if (rows == 1) {
      blocks_ = std::min(round_up(blocks_, problem_.threads), tiles_.count);
    }
  }

  /// Fills one panel from `taps`, which has the shape [channels][kernel][width].
  void pack_point(const float* taps, std::int64_t point, float* panel) const {
    const std::int64_t width = format_.panel_width;
    const std::int64_t kernel = tiles_.axis.kernel;
    std::fill_n(panel, depth_ * width, 0.0F);
    for (std::int64_t tap = 0; tap < kernel; ++tap) {
      const float factor = winograd::kernel_factor(tiles_, point, tap % tiles_.segment_taps);
      for (std::int64_t channel = 0; channel < problem_.inputs; ++channel) {
        const float* const weights = taps + (channel * kernel + tap) * width;
        float* const sums = panel + (tap / tiles_.segment_taps * problem_.inputs + channel) * width;
        std::transform(sums, sums + width, weights, sums,
                       [=](float sum, float weight) { return sum + factor * weight; });
      }
    }
  }

  /// Threads that share a block each transform it, and have their own copy of its marks.
  void run_block(const Operands& operands, std::int64_t row, Range block, int part, int worker) const {
    const winograd::InputRow input{operands.input.floats() + row * tiles_.axis.input * problem_.inputs,
                                   zeros_.in(operands.scratch), problem_.inputs};
    bool* const is_safe = marks_.in(operands.scratch, part) + row * tiles_.axis.output;
    winograd::mark_safe_outputs(tiles_, block, input, operands.weights.packed + gains_offset(),
                                marking_.in(operands.scratch, worker), is_safe);
    const winograd::TilePoints points{inputs_.in(operands.scratch, worker), tile_stride_, stored_tiles_ * tile_stride_};
    winograd::transform_row_input(tiles_, {block.begin, block.end + tiles_.halo()}, input, points);
    const std::byte** const table = table_.in(operands.scratch, worker);
    for (std::int64_t tile = 0; tile < stored_tiles_; ++tile) {
      table[tile] = reinterpret_cast<const std::byte*>(points.data + tile * tile_stride_);
    }

    const winograd::TilePoints sums{sums_.in(operands.scratch, worker), sums_stride(), strip_width_};
    const Range strips = Range{0, strips_}.part(part, strip_parts_);
    for (std::int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const std::int64_t first = strip * format_.tile_width;
      const std::int64_t channels = std::min(format_.tile_width, problem_.outputs - first);
      for (std::int64_t point = 0; point < tiles_.points; ++point) {
        const std::int64_t offset = point * points.point_stride * std::int64_t{sizeof(float)};
        const Gemm gemm{.rows = block.size(),
                        .columns = round_up(channels, format_.lanes),
                        .depth = problem_.inputs,
                        .result = sums.data + point * sums.point_stride,
                        .result_stride = sums.tile_stride,
                        .indirection = {table, tiles_.axis.dilation, tiles_.segments, offset},
                        .is_right_cached = packed_floats() <= cached_weights};
        multiply_panels(
            gemm, packed_panels(operands.weights.packed + weights_offset(strip, point), depth_, format_.panel_width));
      }
      const std::int64_t start = row * tiles_.axis.output * problem_.outputs + first;
      winograd::transform_row_output(
          tiles_, block, sums,
          {operands.output.floats() + start, (operands.addend + start).floats(), operands.weights.bias + first,
           &problem_.epilogue, is_safe, channels, problem_.outputs});
    }
  }

  /// Floats that stay in the second-level cache beside a block.
  static constexpr std::int64_t cached_weights = 64 << 10;

  Problem problem_;
  Direct direct_;
  WeightsOnDemand direct_weights_;
  GemmFormat format_ = gemm_format();
  winograd::RowTiles tiles_;
  std::int64_t depth_;  ///< Of each point's GEMM.
  std::int64_t strips_;
  std::int64_t tile_stride_;
  std::int64_t strip_width_;
  std::int64_t blocks_ = 1;       ///< Of each row.
  std::int64_t strip_parts_ = 1;  ///< The threads that divide the outputs of one block.
  std::int64_t stored_tiles_;
  ScratchPlan scratch_;
  ScratchArray<float> zeros_;
  ScratchArray<bool> marks_;
  ScratchArray<float> marking_;
  ScratchArray<const std::byte*> table_;
  ScratchArray<float> inputs_;  ///< [points][tiles][channels]
  ScratchArray<float> sums_;    ///< [tiles][points][strip width]
  ScratchArray<std::byte> direct_scratch_;
};

}  // namespace

bool suits_winograd_1d(const Problem& problem) {
  constexpr std::int64_t fewest_row_channels = 32;
  // Beyond this, a block spends more on the inputs of its neighbours than on its own.
  constexpr std::int64_t longest_reach = 128;
  // A point's share of the two transforms and the checks takes as long as this many multiplications for each channel.
  constexpr double transform_work = 8;
  const auto& [batch, depth, height, width] = problem.windows;
  if (problem.groups != 1 || !depth.is_identity() || !height.is_identity() || width.stride != 1 || width.kernel < 3 ||
      (width.kernel - 1) * width.dilation > longest_reach ||
      std::min(problem.inputs, problem.outputs) < fewest_row_channels) {
    return false;
  }
  const winograd::RowTiles tiles(width);
  const double share = 1 / static_cast<double>(problem.inputs) + 1 / static_cast<double>(problem.outputs);
  const double cost = gemm_cost(tiles.count, tiles.points * tiles.segments) +
                      transform_work * static_cast<double>(tiles.count * tiles.points) * share;
  return cost <= 0.85 * static_cast<double>(width.output * width.kernel);
}

std::unique_ptr<Method> winograd_1d_method(const Problem& problem, WeightsOnDemand direct_weights) {
  return std::make_unique<Winograd1d>(problem, std::move(direct_weights));
}

}  // namespace tenon::cpu::convolution
