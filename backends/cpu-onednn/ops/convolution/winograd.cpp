// 3x3 convolution by Winograd's algorithm: transform tiles of the input, make one GEMM per point of a tile, and
// transform back. Weights are packed as [strips][points][panels][channels][panel width], followed by two gains for each
// channel. Tiles that winograd_range.hpp finds unsafe are left to the direct method.
#include <algorithm>
#include <utility>
#include <vector>

#include "base/transpose.hpp"
#include "ops/convolution/direct.hpp"
#include "ops/convolution/winograd_range.hpp"
#include "ops/convolution/winograd_transforms.hpp"

namespace tenon::cpu::convolution {
namespace {

/// Below these the transforms cost what the GEMMs save, and small layers keep the direct method's rounding.
constexpr std::int64_t fewest_channels = 16;
constexpr std::int64_t fewest_pixels = 36;
/// Floats of transformed input that stay in the second-level cache while the weights stream past.
constexpr std::int64_t resident_points = 64 << 10;
/// With fewer tiles in a block, its GEMMs wait for their weights.
constexpr std::int64_t fewest_block_tiles = 3 * tile_rows;
constexpr std::int64_t most_block_tiles = 8 * tile_rows;
/// A thread with this many outputs transforms a block for itself sooner than it fetches it from other cores.
constexpr std::int64_t outputs_per_transform = 96;

/// The tiles along one axis. A dilated convolution is `dilation` plain ones, on interleaved grids.
struct AxisTiles {
  AxisTiles(const Axis& axis, int tile_side) : outputs(axis.output), dilation(axis.dilation), side(tile_side) {
    const std::int64_t period = dilation * side;
    count = axis.output / period * dilation + std::min(axis.output % period, dilation);
  }

  /// The first output of a tile. Its others follow at steps of the dilation.
  std::int64_t origin(std::int64_t tile) const { return tile / dilation * dilation * side + tile % dilation; }

  std::int64_t tile_of(std::int64_t output) const { return output / (dilation * side) * dilation + output % dilation; }
  /// How many outputs of the tile at this origin lie inside the image.
  std::int64_t outputs_from(std::int64_t start) const { return std::min(side, divide_up(outputs - start, dilation)); }

  std::int64_t outputs;
  std::int64_t dilation;
  std::int64_t side;
  std::int64_t count;
};

std::int64_t count_tiles(const Windows& windows, int side) {
  return windows.batch * AxisTiles(windows.height, side).count * AxisTiles(windows.width, side).count;
}

class Winograd final : public Method {
 public:
  Winograd(const Problem& problem, int side, WeightsOnDemand direct_weights)
      : problem_(problem),
        direct_(problem),
        direct_weights_(std::move(direct_weights)),
        format_(gemm_format()),
        side_(side),
        points_(std::int64_t{side + 2} * (side + 2)),
        down_(problem.windows.height, side),
        across_(problem.windows.width, side),
        tiles_(count_tiles(problem.windows, side)),
        strips_(divide_up(problem.outputs, format_.tile_width)),
        // The odd number of lines keeps the rows of a GEMM, and its points, out of each other's cache sets.
        tile_stride_((divide_up(problem.inputs, line_floats) | 1) * line_floats) {
    const std::int64_t in_cache = resident_points / (points_ * tile_stride_);
    blocks_ = divide_up(tiles_, std::clamp(in_cache, fewest_block_tiles, most_block_tiles));
    if (blocks_ >= problem.threads) {
      blocks_ = std::min(round_up<std::int64_t>(blocks_, problem.threads), tiles_);
    }
    block_parts_ = divide_up<std::int64_t>(problem.threads, blocks_);
    shares_input_ = block_parts_ > 1 && problem.outputs < block_parts_ * outputs_per_transform;
    block_tiles_ = divide_up(tiles_, blocks_) | 1;
  }

  Packing packing() const override { return side_ == 2 ? Packing::winograd2 : Packing::winograd4; }
  std::int64_t packed_floats() const override { return gains_offset() + 2 * problem_.inputs; }

  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    const std::int64_t width = format_.panel_width;
    const std::int64_t channels = problem_.inputs;
    const std::int64_t panels = divide_up(problem_.outputs, width);
    std::vector<winograd::ChannelUse> uses(panels * channels);
    host.parallel_ranges(panels, 1, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::vector<float> rows(9 * channels * width);
      std::vector<float> taps(rows.size());
      for (std::int64_t panel = begin; panel < end; ++panel) {
        const std::int64_t first = panel * width;
        read_rows(filter, first, std::min(width, problem_.outputs - first), 9 * channels, rows);
        transpose_words(rows.data(), 9 * channels, taps.data(), width, width, 9 * channels);
        winograd::measure_kernels(taps.data(), 9, width, std::span(uses).subspan(panel * channels, channels));
        const std::int64_t strip = first / format_.tile_width;
        float* const target = packed + weights_offset(strip, 0) + first % format_.tile_width * channels;
        for (std::int64_t channel = 0; channel < channels; ++channel) {
          winograd::transform_kernels(side_, taps.data() + channel * 9 * width, width, target + channel * width,
                                      weights_offset(strip, 1) - weights_offset(strip, 0));
        }
      }
    });
    winograd::combine_gains(uses, {packed + gains_offset(), packed + packed_floats()});
  }

  /// Turns the packing of `small`, which has tiles of 2 x 2, into this one's of 4 x 4.
  void repack(kit::Host host, const Winograd& small, const float* source, float* packed) const {
    host.parallel_for(strips_, [&](std::int64_t strip, int /*worker*/) {
      const std::int64_t point_floats = weights_offset(strip, 1) - weights_offset(strip, 0);
      winograd::enlarge_kernels(source + small.weights_offset(strip, 0), packed + weights_offset(strip, 0),
                                point_floats);
    });
    std::copy(source + small.gains_offset(), source + small.packed_floats(), packed + gains_offset());
  }

  std::size_t scratch_bytes() const override { return marks_offset() + block_parts_ * tiles_; }

  void run(kit::Host host, const Operands& operands) const override {
    run_safe_tiles(host, operands);
    const bool* const is_safe = marks(operands, 0);
    if (std::find(is_safe, is_safe + tiles_, false) != is_safe + tiles_) {
      run_unsafe_tiles(host, operands);
    }
  }

 private:
  std::int64_t gains_offset() const {
    return round_up(problem_.outputs, format_.panel_width) * points_ * problem_.inputs;
  }

  std::int64_t weights_offset(std::int64_t strip, std::int64_t point) const {
    const std::int64_t first = strip * format_.tile_width;
    const std::int64_t columns = std::min(format_.tile_width, problem_.outputs - first);
    return first * points_ * problem_.inputs + point * round_up(columns, format_.panel_width) * problem_.inputs;
  }

  std::size_t marks_offset() const {
    const std::int64_t inputs = (shares_input_ ? blocks_ : problem_.threads) * input_floats();
    const std::size_t floats = tile_stride_ + problem_.threads * output_floats() + inputs;
    return std::max(floats * sizeof(float), direct_.scratch_bytes());
  }

  /// Whether each tile is safe. Threads that transform the same tiles each have their own copy.
  bool* marks(const Operands& operands, std::int64_t copy) const {
    return reinterpret_cast<bool*>(operands.scratch + marks_offset()) + copy * tiles_;
  }

  void run_unsafe_tiles(kit::Host host, Operands operands) const {
    const bool* const is_safe = marks(operands, 0);
    operands.weights.packed = direct_weights_(host, direct_);
    const std::int64_t height = problem_.windows.height.output;
    const std::int64_t width = problem_.windows.width.output;
    const auto is_done = [&](std::int64_t pixel) {
      const std::int64_t tile_row = pixel / width / height * down_.count + down_.tile_of(pixel / width % height);
      return is_safe[tile_row * across_.count + across_.tile_of(pixel % width)];
    };
    direct_.run_rest(host, operands, is_done);
  }

  void run_safe_tiles(kit::Host host, const Operands& operands) const {
    auto* zeros = reinterpret_cast<float*>(operands.scratch);
    std::fill_n(zeros, tile_stride_, 0.0F);
    float* outputs = zeros + tile_stride_;
    float* inputs = outputs + problem_.threads * output_floats();
    const auto block = [&](std::int64_t index) { return Range{0, tiles_}.part(index, blocks_); };

    if (!shares_input_) {
      host.parallel_for(blocks_ * block_parts_, [&](std::int64_t task, int worker) {
        const Range tiles = block(task / block_parts_);
        const Range strips = Range{0, strips_}.part(task % block_parts_, block_parts_);
        float* points = inputs + worker * input_floats();
        bool* const is_safe = marks(operands, task % block_parts_);
        transform_input(operands, zeros, tiles, points, is_safe);
        for (std::int64_t strip = strips.begin; strip < strips.end; ++strip) {
          finish_strip(operands, tiles, strip, points, is_safe, outputs + worker * output_floats());
        }
      });
      return;
    }
    // With few blocks and few outputs for each thread, they transform the input together and then divide the weights.
    const std::int64_t parts = block_parts_;
    host.parallel_for(blocks_ * parts, [&](std::int64_t task, int /*worker*/) {
      const Range whole = block(task / parts);
      const Range tiles = whole.part(task % parts, parts);
      float* points = inputs + task / parts * input_floats() + (tiles.begin - whole.begin) * tile_stride_;
      transform_input(operands, zeros, tiles, points, marks(operands, 0));
    });
    host.parallel_ranges(blocks_ * strips_, 1, [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t task = begin; task < end; ++task) {
        finish_strip(operands, block(task / strips_), task % strips_, inputs + task / strips_ * input_floats(),
                     marks(operands, 0), outputs + worker * output_floats());
      }
    });
  }

  struct Place {
    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
  };

  Place place_of(std::int64_t tile) const {
    const std::int64_t row = tile / across_.count;
    return {row / down_.count, down_.origin(row % down_.count), across_.origin(tile % across_.count)};
  }

  /// A block's transformed input is [points][tiles][channels], and one strip's sums are [tiles][points][width].
  std::int64_t input_floats() const { return points_ * block_tiles_ * tile_stride_; }
  std::int64_t output_floats() const { return block_tiles_ * sums_stride(); }
  std::int64_t sums_stride() const { return points_ * format_.tile_width + line_floats; }

  void transform_input(const Operands& operands, const float* zeros, Range tiles, float* points, bool* is_safe) const {
    const float* const input = operands.input.floats();
    const Axis& height = problem_.windows.height;
    const Axis& width = problem_.windows.width;
    winograd::InputTile tile{
        .channels = problem_.inputs, .points = points, .point_stride = block_tiles_ * tile_stride_};
    for (std::int64_t index = tiles.begin; index < tiles.end; ++index) {
      const Place place = place_of(index);
      std::size_t point = 0;
      for (int row = 0; row < side_ + 2; ++row) {
        const std::int64_t y = height.source(place.y, row);
        for (int column = 0; column < side_ + 2; ++column) {
          const std::int64_t x = width.source(place.x, column);
          const std::int64_t pixel = (place.image * height.input + y) * width.input + x;
          tile.pixels[point++] = height.holds(y) && width.holds(x) ? input + pixel * problem_.inputs : zeros;
        }
      }
      is_safe[index] = winograd::is_safe(side_, tile, operands.weights.packed + gains_offset(),
                                         down_.outputs_from(place.y), across_.outputs_from(place.x));
      winograd::transform_input(side_, tile);
      tile.points += tile_stride_;
    }
  }

  void finish_strip(const Operands& operands, Range tiles, std::int64_t strip, const float* points, const bool* is_safe,
                    float* sums) const {
    if (std::find(is_safe + tiles.begin, is_safe + tiles.end, true) == is_safe + tiles.end) {
      return;
    }
    const std::int64_t first = strip * format_.tile_width;
    const std::int64_t channels = std::min(format_.tile_width, problem_.outputs - first);
    for (std::int64_t point = 0; point < points_; ++point) {
      const Gemm gemm{tiles.size(),    round_up(channels, format_.lanes),
                      problem_.inputs, points + point * block_tiles_ * tile_stride_,
                      tile_stride_,    sums + point * format_.tile_width,
                      sums_stride()};
      multiply_panels(gemm, packed_panels(operands.weights.packed + weights_offset(strip, point), problem_.inputs,
                                          format_.panel_width));
    }

    const Axis& height = problem_.windows.height;
    const Axis& width = problem_.windows.width;
    for (std::int64_t index = tiles.begin; index < tiles.end; ++index) {
      if (!is_safe[index]) {
        continue;
      }
      const Place place = place_of(index);
      const std::int64_t pixel = (place.image * height.output + place.y) * width.output + place.x;
      const std::int64_t offset = pixel * problem_.outputs + first;
      const winograd::OutputTile tile{
          .points = sums + (index - tiles.begin) * sums_stride(),
          .point_stride = format_.tile_width,
          .channels = channels,
          .bias = operands.weights.bias + first,
          .epilogue = &problem_.epilogue,
          .addend = (operands.addend + offset).floats(),
          .output = operands.output.floats() + offset,
          .rows = down_.outputs_from(place.y),
          .row_step = height.dilation * width.output * problem_.outputs,
          .columns = across_.outputs_from(place.x),
          .column_step = width.dilation * problem_.outputs,
      };
      winograd::transform_output(side_, tile);
    }
  }

  Problem problem_;
  Direct direct_;
  WeightsOnDemand direct_weights_;
  GemmFormat format_;
  int side_;
  std::int64_t points_;
  AxisTiles down_;
  AxisTiles across_;
  std::int64_t tiles_;
  std::int64_t strips_;
  std::int64_t tile_stride_;
  std::int64_t blocks_ = 1;
  std::int64_t block_tiles_ = 1;
  std::int64_t block_parts_ = 1;  ///< The threads that divide the outputs of one block.
  bool shares_input_ = false;
};

/// Large tiles for a layer that is packed for small ones. Each call makes their weights in scratch memory, which the
/// layers share, and which many tiles repay.
class EnlargedWinograd final : public Method {
 public:
  EnlargedWinograd(const Problem& problem, const WeightsOnDemand& direct_weights)
      : small_(problem, 2, direct_weights), large_(problem, 4, direct_weights) {
    weights_ = scratch_.add(large_.packed_floats());
    rest_ = scratch_.add<std::byte>(static_cast<std::int64_t>(large_.scratch_bytes()));
  }

  Packing packing() const override { return small_.packing(); }
  std::int64_t packed_floats() const override { return small_.packed_floats(); }
  void pack(kit::Host host, const Filter& filter, float* packed) const override { small_.pack(host, filter, packed); }

  std::size_t scratch_bytes() const override { return scratch_.bytes(); }
  void run(kit::Host host, const Operands& operands) const override {
    float* const weights = weights_.in(operands.scratch);
    large_.repack(host, small_, operands.weights.packed, weights);
    large_.run(host, {operands.input,
                      {weights, operands.weights.bias},
                      operands.addend,
                      operands.output,
                      rest_.in(operands.scratch)});
  }

 private:
  Winograd small_;
  Winograd large_;
  ScratchPlan scratch_;
  ScratchArray<float> weights_;
  ScratchArray<std::byte> rest_;
};

double winograd_cost(const Problem& problem, int side) {
  // Transforming a point of one channel takes as long as this many multiplications.
  constexpr double transform_work = 16;
  const std::int64_t tiles = count_tiles(problem.windows, side);
  const std::int64_t points = std::int64_t{side + 2} * (side + 2);
  const double share = 1 / static_cast<double>(problem.inputs) + 1 / static_cast<double>(problem.outputs);
  return gemm_cost(tiles, points) + transform_work * static_cast<double>(tiles * points) * share;
}

}  // namespace

std::optional<Packing> winograd_packing(const Problem& problem) {
  const Windows& windows = problem.windows;
  const auto fits = [](const Axis& axis) { return axis.kernel == 3 && axis.stride == 1; };
  const std::int64_t pixels = windows.batch * windows.output_pixels();
  if (problem.groups != 1 || !fits(windows.height) || !fits(windows.width) || !windows.depth.is_identity() ||
      windows.depth.input != 1 || std::min(problem.inputs, problem.outputs) < fewest_channels ||
      pixels < fewest_pixels) {
    return std::nullopt;
  }
  const int side = winograd_cost(problem, 4) < winograd_cost(problem, 2) ? 4 : 2;
  if (winograd_cost(problem, side) > 0.85 * gemm_cost(pixels, 9)) {
    return std::nullopt;
  }
  return side == 2 ? Packing::winograd2 : Packing::winograd4;
}

std::unique_ptr<Method> winograd_method(const Problem& problem, Packing packing, WeightsOnDemand direct_weights) {
  // It reads 16 points and writes 36, and a write fetches its line first.
  const double repacking_cost = gemm_cost(rows_per_fetch, 16 + 2 * 36);
  if (packing == Packing::winograd2 && winograd_cost(problem, 4) + repacking_cost < winograd_cost(problem, 2)) {
    return std::make_unique<EnlargedWinograd>(problem, direct_weights);
  }
  return std::make_unique<Winograd>(problem, packing == Packing::winograd2 ? 2 : 4, std::move(direct_weights));
}

}  // namespace tenon::cpu::convolution
