// Grids of points in [-1, 1], and sampling an image at them.
#include "elements.hpp"
#include "nn/interpolation.hpp"
#include "nn/kernels.hpp"
#include "nn/window.hpp"
#include "tenon/kit/interpolation.hpp"

namespace tenon::reference::nn {
namespace {

void grid_sample(const kit::Call& call) {
  const kit::GridSampler sampler(call.node());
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
      Neighbours along_axis;
      sampler.for_each_tap(normalized, image[axis], collect(along_axis));
      neighbours = extend(neighbours, along_axis, image[axis]);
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
      const kit::GridSpan span(shape[axis], aligns_corners);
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
