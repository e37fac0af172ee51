// The pools: each reduces the elements under a window, or a whole image, to one.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "elements.hpp"
#include "nn/kernels.hpp"
#include "nn/window.hpp"

namespace tenon::reference::nn {
namespace {

/// What one element of the output is made from.
struct Covered {
  std::int64_t position = 0;  ///< In the output.
  std::int64_t plane = 0;
  Doubles values;
  Integers offsets;  ///< Of the values, in their image.
  std::int64_t padding_count = 0;
};

using Reduce = std::function<double(const Covered&)>;

void pool_windows(const kit::Call& call, const Reduce& reduce) {
  const Window window(call.node(), spatial_sizes(call.input(0)), spatial_sizes(call.output()));
  const Reader<double> input(call.input(0));
  const std::int64_t places = window.place_count();
  const std::int64_t planes = call.output().count() / places;
  call.host().parallel_ranges(places, 64, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    Covered covered;
    for (std::int64_t place = begin; place < end; ++place) {
      covered.offsets.resize(window.tap_count());
      window.locate_taps(place, covered.offsets);
      covered.padding_count = std::ranges::count(covered.offsets, Window::in_padding);
      std::erase_if(covered.offsets, [](std::int64_t offset) { return offset < 0; });
      for (covered.plane = 0; covered.plane < planes; ++covered.plane) {
        const std::int64_t first = covered.plane * window.image_size();
        covered.position = (covered.plane * places) + place;
        covered.values.clear();
        for (const std::int64_t offset : covered.offsets) {
          covered.values.push_back(input[first + offset]);
        }
        write_one(call.output(), covered.position, reduce(covered));
      }
    }
  });
}

void pool_images(const kit::Call& call, const Reduce& reduce) {
  const std::int64_t size = kit::product(spatial_sizes(call.input(0)));
  Doubles output;
  for (std::int64_t plane = 0; plane < call.output().count(); ++plane) {
    output.push_back(reduce({plane, plane, read_range<double>(call.input(0), plane * size, size)}));
  }
  write_all(call.output(), output);
}

/// The first of the largest values, where NaN is larger than any number.
Doubles::const_iterator find_largest(const Doubles& values) {
  return std::ranges::max_element(
      values, [](double left, double right) { return left < right || (std::isnan(right) && !std::isnan(left)); });
}

Reduce maximum(DType dtype) {
  const double lowest_integer = is_signed(dtype) ? -128 : 0;
  const double lowest = is_float(dtype) ? -std::numeric_limits<double>::infinity() : lowest_integer;
  return [lowest](const Covered& covered) { return covered.values.empty() ? lowest : *find_largest(covered.values); };
}

Reduce mean(bool counts_padding) {
  return [counts_padding](const Covered& covered) {
    const std::int64_t count = std::ssize(covered.values) + (counts_padding ? covered.padding_count : 0);
    return std::accumulate(covered.values.begin(), covered.values.end(), 0.0) / static_cast<double>(count);
  };
}

Reduce norm(const kit::Call& call) {
  return [order = static_cast<double>(call.node().integer("p"))](const Covered& covered) {
    double sum = 0;
    for (const double value : covered.values) {
      sum += std::pow(std::abs(value), order);
    }
    return std::pow(sum, 1 / order);
  };
}

std::int64_t column_major(std::int64_t offset, kit::Sizes shape) {
  const Index index = index_of(offset, shape);
  std::int64_t result = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    result = (result * shape[axis]) + index[axis];
  }
  return result;
}

void max_pool(const kit::Call& call) {
  const Reduce largest = maximum(call.output().dtype());
  const kit::Sizes image = spatial_sizes(call.input(0));
  const bool is_column_major = call.node().flag("storage_order");
  Integers indices(call.output(1) ? call.output(1).count() : 0, -1);
  pool_windows(call, [&](const Covered& covered) {
    if (!indices.empty() && !covered.values.empty()) {
      const std::int64_t offset = covered.offsets[find_largest(covered.values) - covered.values.begin()];
      indices[covered.position] =
          (covered.plane * kit::product(image)) + (is_column_major ? column_major(offset, image) : offset);
    }
    return largest(covered);
  });
  write_all(call.output(1), indices);
}

void max_unpool(const kit::Call& call) {
  const Doubles values = read_doubles(call.input(0));
  const Integers indices = read_integers(call.input(1));
  Doubles output(call.output().count());
  for (std::size_t position = 0; position < values.size(); ++position) {
    if (indices[position] < 0 || indices[position] >= std::ssize(output)) {
      kit::invalid("index ", indices[position], " is out of range for ", output.size(), " elements");
    }
    output[indices[position]] = values[position];
  }
  write_all(call.output(), output);
}

}  // namespace

void add_pooling_kernels(kit::Registry& registry) {
  registry.kernel("MaxPool", max_pool);
  registry.kernel("AveragePool",
                  [](const kit::Call& call) { pool_windows(call, mean(call.node().flag("count_include_pad"))); });
  registry.kernel("LpPool", [](const kit::Call& call) { pool_windows(call, norm(call)); });
  registry.kernel("GlobalMaxPool", [](const kit::Call& call) { pool_images(call, maximum(call.output().dtype())); });
  registry.kernel("GlobalAveragePool", [](const kit::Call& call) { pool_images(call, mean(false)); });
  registry.kernel("GlobalLpPool", [](const kit::Call& call) { pool_images(call, norm(call)); });
  registry.kernel("MaxUnpool", max_unpool);
}

}  // namespace tenon::reference::nn
