// Grids of points in [-1, 1], and sampling an image at them.
#include <algorithm>
#include <cmath>

#include "elements.hpp"
#include "nn/interpolation.hpp"
#include "nn/kernels.hpp"
#include "nn/window.hpp"

namespace tenon::reference::nn {
namespace {

/// What -1 and 1 stand for along an axis: the centres of its outermost elements, or their outer edges.
struct Span {
  Span(std::int64_t size, bool aligns_corners)
      : start(aligns_corners ? 0 : -0.5), length(static_cast<double>(aligns_corners ? size - 1 : size)) {}

  double to_point(double normalized) const { return start + ((normalized + 1) * length / 2); }
  double to_normalized(double point) const { return length == 0 ? 0 : (2 * (point - start) / length) - 1; }
  double reflect(double point) const {
    return length == 0 ? start : start + std::abs(std::remainder(point - start, 2 * length));
  }

  double start;
  double length;
};

class Sampler {
 public:
  explicit Sampler(kit::Node node)
      : mode_(node.text("mode")), padding_(node.text("padding_mode")), aligns_corners_(node.flag("align_corners")) {}

  Neighbours along_axis(double normalized, std::int64_t size) const {
    const Span span(size, aligns_corners_);
    const auto pad = [&](double point) {
      return std::clamp(padding_ == "reflection" ? span.reflect(point) : point, 0.0, static_cast<double>(size - 1));
    };
    const bool is_padded = padding_ != "zeros" && size > 0;
    const double point = span.to_point(normalized);
    if (mode_ != "cubic") {
      const double padded = is_padded ? pad(point) : point;
      return inside(linear_neighbours(mode_ == "nearest" ? std::nearbyint(padded) : padded), size);
    }
    Neighbours neighbours = cubic_neighbours(point, -0.75);
    for (Neighbour& neighbour : is_padded ? std::span(neighbours) : std::span<Neighbour>()) {
      neighbour.offset = static_cast<std::int64_t>(pad(static_cast<double>(neighbour.offset)));
    }
    return inside(std::move(neighbours), size);
  }

 private:
  std::string_view mode_;
  std::string_view padding_;
  bool aligns_corners_;
};

void grid_sample(const kit::Call& call) {
  const Sampler sampler(call.node());
  const kit::Sizes image = spatial_sizes(call.input(0));
  const std::int64_t rank = std::ssize(image);
  const std::int64_t channels = call.output().size(1);
  const std::int64_t places = kit::product(spatial_sizes(call.output()));
  const Doubles input = read_doubles(call.input(0));
  const Doubles grid = read_doubles(call.input(1));
  Doubles output(call.output().count());
  for (std::int64_t point = 0; point < std::ssize(grid) / rank; ++point) {
    Neighbours neighbours{{0, 1}};
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      // A point lists its coordinates innermost first.
      const double normalized = grid[(point * rank) + rank - 1 - axis];
      neighbours = extend(neighbours, sampler.along_axis(normalized, image[axis]), image[axis]);
    }
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t plane = (point / places * channels) + channel;
      output[(plane * places) + (point % places)] = interpolate(input, plane * kit::product(image), neighbours);
    }
  }
  write_all(call.output(), output);
}

void affine_grid(const kit::Call& call) {
  const kit::Sizes shape = call.output().shape();
  const std::int64_t rank = shape.back();
  const bool aligns_corners = call.node().flag("align_corners");
  const Doubles theta = read_doubles(call.input(0));
  Doubles grid;
  for (const Index& index : Indices(shape)) {
    const std::int64_t row = ((index.front() * rank) + index.back()) * (rank + 1);
    double coordinate = theta[row + rank];
    for (std::int64_t column = 0; column < rank; ++column) {
      const std::int64_t axis = rank - column;
      const Span span(shape[axis], aligns_corners);
      coordinate += theta[row + column] * span.to_normalized(static_cast<double>(index[axis]));
    }
    grid.push_back(coordinate);
  }
  write_all(call.output(), grid);
}

}  // namespace

void add_grid_kernels(kit::Registry& registry) {
  registry.kernel("GridSample", grid_sample);
  registry.kernel("AffineGrid", affine_grid);
}

}  // namespace tenon::reference::nn
