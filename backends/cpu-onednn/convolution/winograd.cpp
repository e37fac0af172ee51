// 3x3 convolution by Winograd's algorithm: transform tiles of the input, make one product per point of a tile, and
// transform back. Weights are packed as [panels][points][channels][panel width].
#include <algorithm>
#include <vector>

#include "convolution/method.hpp"
#include "convolution/product.hpp"
#include "convolution/winograd_transforms.hpp"
#include "movement/transpose.hpp"

namespace tenon::cpu::convolution {
namespace {

/// Below these the transforms cost what the products save, and small layers keep the direct method's rounding.
constexpr std::int64_t fewest_channels = 16;
constexpr std::int64_t fewest_pixels = 36;
/// Floats of transformed input that stay in the second-level cache while the weights stream past.
constexpr std::int64_t resident_points = 64 << 10;
/// With fewer tiles in a block, its products wait for their weights.
constexpr std::int64_t fewest_block_tiles = 3 * tile_rows;
constexpr std::int64_t most_block_tiles = 8 * tile_rows;
/// A thread with this many outputs transforms a block for itself sooner than it fetches it from other cores.
constexpr std::int64_t outputs_per_transform = 96;

/// The tiles along one axis. A dilated convolution is `dilation` plain ones, on interleaved grids.
struct AxisTiles {
  AxisTiles(const Axis& axis, int tile_side) : dilation(axis.dilation), side(tile_side) {
    const std::int64_t period = dilation * side;
    count = axis.output / period * dilation + std::min(axis.output % period, dilation);
  }

  /// The first output of a tile. Its others follow at steps of the dilation.
  std::int64_t origin(std::int64_t tile) const { return tile / dilation * dilation * side + tile % dilation; }

  std::int64_t dilation;
  std::int64_t side;
  std::int64_t count;
};

std::int64_t count_tiles(const Windows& windows, int side) {
  return windows.batch * AxisTiles(windows.height, side).count * AxisTiles(windows.width, side).count;
}

class Winograd final : public Method {
 public:
  Winograd(const Problem& problem, int side)
      : problem_(problem),
        format_(panel_format()),
        side_(side),
        points_(std::int64_t{side + 2} * (side + 2)),
        down_(problem.windows.height, side),
        across_(problem.windows.width, side),
        tiles_(count_tiles(problem.windows, side)),
        panels_(divide_up(problem.outputs, format_.width)),
        // The odd number of lines keeps the rows of a product, and its points, out of each other's cache sets.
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
  std::int64_t packed_floats() const override {
    return round_up(problem_.outputs, format_.lanes) * points_ * problem_.inputs;
  }

  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    const std::int64_t terms = 9 * problem_.inputs;
    host.parallel_ranges(panels_, 1, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::vector<float> rows(terms * format_.width);
      std::vector<float> taps(rows.size());
      for (std::int64_t first = begin * format_.width; first < end * format_.width; first += format_.width) {
        const std::int64_t columns = std::min(format_.width, problem_.outputs - first);
        const std::int64_t width = round_up(columns, format_.lanes);
        read_rows(filter, first, columns, terms, rows);
        transpose_words(rows.data(), terms, taps.data(), width, width, terms);
        float* panel = packed + first * points_ * problem_.inputs;
        for (std::int64_t channel = 0; channel < problem_.inputs; ++channel) {
          winograd::transform_kernels(side_, taps.data() + channel * 9 * width, width, panel + channel * width,
                                      problem_.inputs * width);
        }
      }
    });
  }

  std::size_t scratch_bytes() const override {
    const std::int64_t inputs = (shares_input_ ? blocks_ : problem_.threads) * input_floats();
    return static_cast<std::size_t>(tile_stride_ + problem_.threads * output_floats() + inputs) * sizeof(float);
  }

  void run(kit::Host host, const Operands& operands) const override {
    auto* zeros = reinterpret_cast<float*>(operands.scratch);
    std::fill_n(zeros, tile_stride_, 0.0F);
    float* outputs = zeros + tile_stride_;
    float* inputs = outputs + problem_.threads * output_floats();
    const auto block = [&](std::int64_t index) { return Range{0, tiles_}.part(index, blocks_); };

    if (!shares_input_) {
      host.parallel_for(blocks_ * block_parts_, [&](std::int64_t task, int worker) {
        const Range tiles = block(task / block_parts_);
        const Range panels = Range{0, panels_}.part(task % block_parts_, block_parts_);
        float* points = inputs + worker * input_floats();
        transform_input(operands.input.floats(), zeros, tiles, points);
        for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
          finish_panel(operands, tiles, panel, points, outputs + worker * output_floats());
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
      transform_input(operands.input.floats(), zeros, tiles, points);
    });
    host.parallel_ranges(blocks_ * panels_, 1, [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t task = begin; task < end; ++task) {
        finish_panel(operands, block(task / panels_), task % panels_, inputs + task / panels_ * input_floats(),
                     outputs + worker * output_floats());
      }
    });
  }

 private:
  struct Place {
    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
  };

  Place place_of(std::int64_t tile) const {
    const std::int64_t row = tile / across_.count;
    return {row / down_.count, down_.origin(row % down_.count), across_.origin(tile % across_.count)};
  }

  /// A block's transformed input is [points][tiles][channels], and one panel's products are [tiles][points][width].
  std::int64_t input_floats() const { return points_ * block_tiles_ * tile_stride_; }
  std::int64_t output_floats() const { return block_tiles_ * product_stride(); }
  std::int64_t product_stride() const { return points_ * format_.width + line_floats; }

  void transform_input(const float* input, const float* zeros, Range tiles, float* points) const {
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
      winograd::transform_input(side_, tile);
      tile.points += tile_stride_;
    }
  }

  void finish_panel(const Operands& operands, Range tiles, std::int64_t panel, const float* points,
                    float* products) const {
    const std::int64_t first = panel * format_.width;
    const std::int64_t channels = std::min(format_.width, problem_.outputs - first);
    const Epilogue none;
    Product product{
        .rows = tiles.size(),
        .columns = round_up(channels, format_.lanes),
        .segment_terms = problem_.inputs,
        .input_stride = tile_stride_,
        .epilogue = &none,
        .output_stride = product_stride(),
        .streams_weights = true,
    };
    for (std::int64_t point = 0; point < points_; ++point) {
      product.input = points + point * block_tiles_ * tile_stride_;
      product.weights = operands.weights.packed + (first * points_ + point * product.columns) * problem_.inputs;
      product.output = products + point * format_.width;
      multiply(product);
    }

    const Axis& height = problem_.windows.height;
    const Axis& width = problem_.windows.width;
    for (std::int64_t index = tiles.begin; index < tiles.end; ++index) {
      const Place place = place_of(index);
      const std::int64_t pixel = (place.image * height.output + place.y) * width.output + place.x;
      const std::int64_t offset = pixel * problem_.outputs + first;
      const winograd::OutputTile tile{
          .points = products + (index - tiles.begin) * product_stride(),
          .point_stride = format_.width,
          .channels = channels,
          .bias = operands.weights.bias + first,
          .epilogue = &problem_.epilogue,
          .addend = (operands.addend + offset).floats(),
          .output = operands.output.floats() + offset,
          .rows = std::min<std::int64_t>(side_, divide_up(height.output - place.y, height.dilation)),
          .row_step = height.dilation * width.output * problem_.outputs,
          .columns = std::min<std::int64_t>(side_, divide_up(width.output - place.x, width.dilation)),
          .column_step = width.dilation * problem_.outputs,
      };
      winograd::transform_output(side_, tile);
    }
  }

  Problem problem_;
  PanelFormat format_;
  int side_;
  std::int64_t points_;
  AxisTiles down_;
  AxisTiles across_;
  std::int64_t tiles_;
  std::int64_t panels_;
  std::int64_t tile_stride_;
  std::int64_t blocks_ = 1;
  std::int64_t block_tiles_ = 1;
  std::int64_t block_parts_ = 1;  ///< The threads that divide the outputs of one block.
  bool shares_input_ = false;
};

/// In multiplications per pair of channels. Fetching a weight from memory takes as long as using it on so many rows.
double product_cost(std::int64_t rows, std::int64_t weights) {
  constexpr std::int64_t rows_per_fetch = 14;
  return static_cast<double>(std::max(rows, rows_per_fetch) * weights);
}

double winograd_cost(const Problem& problem, int side) {
  // Transforming a point of one channel takes as long as this many multiplications.
  constexpr double transform_work = 16;
  const std::int64_t tiles = count_tiles(problem.windows, side);
  const std::int64_t points = std::int64_t{side + 2} * (side + 2);
  const double share = 1 / static_cast<double>(problem.inputs) + 1 / static_cast<double>(problem.outputs);
  return product_cost(tiles, points) + transform_work * static_cast<double>(tiles * points) * share;
}

}  // namespace

std::unique_ptr<Method> winograd_method(const Problem& problem) {
  const Windows& windows = problem.windows;
  const auto fits = [](const Axis& axis) { return axis.kernel == 3 && axis.stride == 1; };
  const std::int64_t pixels = windows.batch * windows.output_pixels();
  if (problem.groups != 1 || !fits(windows.height) || !fits(windows.width) || !windows.depth.is_identity() ||
      windows.depth.input != 1 || std::min(problem.inputs, problem.outputs) < fewest_channels ||
      pixels < fewest_pixels) {
    return nullptr;
  }
  const int side = winograd_cost(problem, 4) < winograd_cost(problem, 2) ? 4 : 2;
  if (winograd_cost(problem, side) > 0.85 * product_cost(pixels, 9)) {
    return nullptr;
  }
  return std::make_unique<Winograd>(problem, side);
}

}  // namespace tenon::cpu::convolution
