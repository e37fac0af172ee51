// Reduces and rescales planes: along rows in the dense layout, and down columns in the channels-last one.
#include "ops/spatial/planes.hpp"

#include <algorithm>

#include "layouts/image_operands.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/spatial/planes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/spatial/reducers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::spatial::HWY_NAMESPACE {
namespace {

template <typename Reducer>
HWY_INLINE float reduce_row(const float* row, std::int64_t count) {
  Reducer reducer;
  std::int64_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    reducer.take(hn::LoadU(Floats(), row + index));
  }
  const auto left = static_cast<std::size_t>(count - index);
  reducer.take(hn::LoadNOr(hn::Set(Floats(), Reducer::neutral), Floats(), row + index, left));
  return reducer.total();
}

float spread_of_row(const float* row, std::int64_t count, float sum) {
  const Vector mean = hn::Set(Floats(), sum / static_cast<float>(count));
  Sum squares;
  for (std::int64_t index = 0; index < count; index += lanes) {
    const Vector distance =
        hn::Sub(hn::LoadNOr(mean, Floats(), row + index, static_cast<std::size_t>(count - index)), mean);
    squares.take(hn::Mul(distance, distance));
  }
  return squares.total();
}

/// `read(x, column)` gives what is reduced for a vector of elements that starts at that column.
template <typename Reducer, typename Read>
HWY_INLINE void reduce_columns(const float* block, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                               float* results, const Read& read) {
  for_each_span<4>(columns, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    Reducer reducers[Vectors];
    for (std::int64_t row = 0; row < rows; ++row) {
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        const std::int64_t column = first + vector * lanes;
        const Vector x = load<Whole>(block + row * stride + column, columns - first);
        reducers[vector].take(read.template operator()<Whole>(x, column));
      }
    }
    TENON_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      store<Whole>(reducers[vector].by_lane(), results + first + vector * lanes, columns - first);
    }
  });
}

}  // namespace

void summarize_row(Summary summary, const float* row, std::int64_t count, float* result, float* spread) {
  *result = summary == Summary::maximum ? reduce_row<Maximum>(row, count) : reduce_row<Sum>(row, count);
  if (summary == Summary::moments) {
    *spread = spread_of_row(row, count, *result);
  }
}

void summarize_columns(Summary summary, const float* block, std::int64_t rows, std::int64_t columns,
                       std::int64_t stride, float* results, float* spreads) {
  const auto itself = []<bool Whole>(Vector x, std::int64_t /*column*/) HWY_ATTR { return x; };
  if (summary == Summary::maximum) {
    reduce_columns<Maximum>(block, rows, columns, stride, results, itself);
    return;
  }
  reduce_columns<Sum>(block, rows, columns, stride, results, itself);
  if (summary == Summary::moments) {
    const Vector share = hn::Set(Floats(), 1 / static_cast<float>(rows));
    reduce_columns<Sum>(block, rows, columns, stride, spreads, [&]<bool Whole>(Vector x, std::int64_t column) HWY_ATTR {
      const Vector distance = hn::NegMulAdd(load<Whole>(results + column, columns - column), share, x);
      return hn::Mul(distance, distance);
    });
  }
}

void map_row(float centre, float scale, float shift, const float* input, std::int64_t count, float* output) {
  for_each_span<1>(count, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const Vector centred = hn::Sub(load<Whole>(input + first, count - first), hn::Set(Floats(), centre));
    store<Whole>(hn::MulAdd(centred, hn::Set(Floats(), scale), hn::Set(Floats(), shift)), output + first,
                 count - first);
  });
}

void map_columns(const float* centre, const float* scale, const float* shift, const float* input, std::int64_t rows,
                 std::int64_t columns, float* output) {
  for (std::int64_t start = 0; start < rows * columns; start += columns) {
    for_each_span<1>(columns, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
      const std::int64_t left = columns - first;
      const Vector centred = hn::Sub(load<Whole>(input + start + first, left), load<Whole>(centre + first, left));
      const Vector mapped = hn::MulAdd(centred, load<Whole>(scale + first, left), load<Whole>(shift + first, left));
      store<Whole>(mapped, output + start + first, left);
    });
  }
}

}  // namespace tenon::cpu::spatial::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::spatial {
namespace {

HWY_EXPORT(summarize_row);
HWY_EXPORT(summarize_columns);
HWY_EXPORT(map_row);
HWY_EXPORT(map_columns);

constexpr std::int64_t floats_per_thread = 16384;
/// What a task touches twice stays in the first-level cache.
constexpr std::int64_t block_floats = 4096;
constexpr std::int64_t block_columns = 256;
constexpr std::int64_t block_rows = 128;

}  // namespace

Planes::Planes(const kit::Preparation& preparation)
    : batch(preparation.input(0).size(0)),
      channels(preparation.input(0).size(1)),
      pixels(kit::product(preparation.input(0).shape().subspan(2))),
      channels_last(pixels == 1 || image_arrives_channels_last(preparation, 0)),
      chunks(divide_up(pixels, channels_last ? block_rows : block_floats)) {
  if (preparation.input(0).count() == 0) {
    kit::unsupported("the input is empty");
  }
  want_image(preparation, 0, channels_last);
}

void summarize(kit::Host host, const Planes& planes, Summary summary, const float* input, float* tables) {
  const std::int64_t width = planes.channels_last ? block_columns : 1;
  const std::int64_t blocks = divide_up(planes.channels, width);
  float* spreads = summary == Summary::moments ? tables + planes.summary_floats() : tables;
  const auto summarize_blocks = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t channel = index % blocks * width;
      const Range pixels = planes.chunk(index / blocks % planes.chunks);
      const float* image = input + index / blocks / planes.chunks * planes.channels * planes.pixels;
      const std::int64_t entry = index / blocks * planes.channels + channel;
      if (planes.channels_last) {
        HWY_DYNAMIC_DISPATCH(summarize_columns)(summary, image + pixels.begin * planes.channels + channel,
                                                pixels.size(), std::min(width, planes.channels - channel),
                                                planes.channels, tables + entry, spreads + entry);
      } else {
        HWY_DYNAMIC_DISPATCH(summarize_row)(summary, image + channel * planes.pixels + pixels.begin, pixels.size(),
                                            tables + entry, spreads + entry);
      }
    }
  };
  const std::int64_t task_floats = planes.chunk(0).size() * std::min(width, planes.channels);
  host.parallel_ranges(planes.batch * planes.chunks * blocks, divide_up(floats_per_thread, task_floats),
                       summarize_blocks);
}

void map_channels(kit::Host host, const Planes& planes, const ChannelMap& map, const float* input, float* output) {
  // A piece is some pixels of an image, or of one plane.
  const std::int64_t pixel_floats = planes.channels_last ? planes.channels : 1;
  const std::int64_t runs = planes.channels / pixel_floats;
  const std::int64_t pieces = std::min(divide_up(planes.pixels * pixel_floats, block_floats), planes.pixels);
  const auto map_pieces = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t run = index / pieces;
      const Range pixels = Range{0, planes.pixels}.part(index % pieces, pieces);
      const std::int64_t offset = (run * planes.pixels + pixels.begin) * pixel_floats;
      const std::int64_t entry = run / runs * map.image_stride + run % runs;
      if (planes.channels_last) {
        HWY_DYNAMIC_DISPATCH(map_columns)(map.centre + entry, map.scale + entry, map.shift + entry, input + offset,
                                          pixels.size(), planes.channels, output + offset);
      } else {
        HWY_DYNAMIC_DISPATCH(map_row)(map.centre[entry], map.scale[entry], map.shift[entry], input + offset,
                                      pixels.size(), output + offset);
      }
      if (map.activation) {
        map.activation.apply(output + offset, pixels.size() * pixel_floats);
      }
    }
  };
  host.parallel_ranges(planes.batch * runs * pieces,
                       divide_up(floats_per_thread, planes.pixels / pieces * pixel_floats), map_pieces);
}

}  // namespace tenon::cpu::spatial
#endif
