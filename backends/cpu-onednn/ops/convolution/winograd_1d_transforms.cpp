// Winograd's transforms along one axis, on vectors of channels.
#include "ops/convolution/winograd_1d_transforms.hpp"

#include <array>
#include <cmath>

#include "ops/convolution/winograd_range.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/winograd_1d_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/destination-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::winograd::HWY_NAMESPACE {
namespace {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

HWY_INLINE Vector plus_times(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, sum);
}

/// Calls `visit(index, origin)` for each tile, with no division after the first.
template <typename Visit>
HWY_INLINE void for_each_tile(const RowTiles& tiles, Range range, const Visit& visit) {
  const std::int64_t dilation = tiles.axis.dilation;
  std::int64_t origin = tiles.origin(range.begin);
  std::int64_t phase = range.begin % dilation;
  for (std::int64_t index = 0; index < range.size(); ++index, ++origin) {
    visit(index, origin);
    if (++phase == dilation) {
      phase = 0;
      origin += (tiles.side - 1) * dilation;
    }
  }
}

/// Each point weighs the inputs by the coefficients of the polynomial whose roots are the other finite points.
template <int Points, bool Whole>
HWY_INLINE void transform_inputs(const std::array<const float*, Points>& pixels, std::int64_t channel,
                                 std::int64_t count, float* points, std::int64_t stride) {
  Vector d[Points];
  TENON_UNROLL
  for (int index = 0; index < Points; ++index) {
    d[index] = load<Whole>(pixels[index] + channel, count);
  }
  const auto put = [&](int point, Vector value) HWY_ATTR { hn::StoreU(value, Floats(), points + point * stride); };
  // The other two pairs of points are the roots of x^4 - sum x^2 + product.
  const auto put_pair = [&](int first, float point, float sum, float product) HWY_ATTR {
    const Vector even = plus_times(plus_times(d[6], -sum, d[4]), product, d[2]);
    const Vector odd = plus_times(plus_times(d[5], -sum, d[3]), product, d[1]);
    put(first, plus_times(even, point, odd));
    put(first + 1, plus_times(even, -point, odd));
  };
  put(0, plus_times(hn::Sub(d[6], d[0]), 5.25F, hn::Sub(d[2], d[4])));
  put_pair(1, 1, 4.25F, 1);
  put_pair(3, 0.5F, 5, 4);
  put_pair(5, 2, 1.25F, 0.25F);
  if constexpr (Points == 8) {
    put(7, plus_times(hn::Sub(d[7], d[1]), 5.25F, hn::Sub(d[3], d[5])));
  }
}

template <int Points>
HWY_FLATTEN void transform_input_tiles(const RowTiles tiles, Range range, const InputRow row, const TilePoints points) {
  for_each_tile(tiles, range, [&](std::int64_t index, std::int64_t origin) HWY_ATTR {
    std::array<const float*, Points> pixels;
    TENON_UNROLL
    for (int tap = 0; tap < Points; ++tap) {
      const std::int64_t x = origin + tap * tiles.axis.dilation - tiles.axis.pad_begin;
      pixels[tap] = tiles.axis.holds(x) ? row.pixels + x * row.channels : row.zeros;
    }
    for_each_span<1>(row.channels, [&]<int Vectors, bool Whole>(std::int64_t channel) HWY_ATTR {
      transform_inputs<Points, Whole>(pixels, channel, row.channels - channel,
                                      points.data + index * points.tile_stride + channel, points.point_stride);
    });
  });
}

/// Output i is the sum of the points' values, each times the point to the power of i. Infinity goes to the last.
template <int Side, int Points>
HWY_INLINE void transform_outputs(const float* points, std::int64_t stride, Vector (&outputs)[Side]) {
  const auto get = [&](int point) HWY_ATTR { return hn::LoadU(Floats(), points + point * stride); };
  const Vector ones[2] = {hn::Add(get(1), get(2)), hn::Sub(get(1), get(2))};
  const Vector halves[2] = {hn::Add(get(3), get(4)), hn::Sub(get(3), get(4))};
  const Vector twos[2] = {hn::Add(get(5), get(6)), hn::Sub(get(5), get(6))};
  TENON_UNROLL
  for (int power = 0; power < Side; ++power) {
    const auto factor = static_cast<float>(1 << power);
    outputs[power] = plus_times(plus_times(ones[power % 2], 1 / factor, halves[power % 2]), factor, twos[power % 2]);
  }
  outputs[0] = hn::Add(outputs[0], get(0));
  if constexpr (Points == 8) {
    outputs[Side - 1] = hn::Add(outputs[Side - 1], get(7));
  }
}

template <int Side, int Points>
HWY_FLATTEN void transform_output_tiles(const RowTiles tiles, Range range, const TilePoints points,
                                        const OutputRow row) {
  const Destination destination(row.pixels, row.addend, *row.epilogue);
  const bool needs_finish = row.epilogue->needs_finish();
  for_each_tile(tiles, range, [&](std::int64_t index, std::int64_t origin) HWY_ATTR {
    const auto for_each_output = [&](const auto& visit) HWY_ATTR {
      TENON_UNROLL
      for (int output = 0; output < Side; ++output) {
        if (const std::int64_t x = origin + output * tiles.axis.dilation; x < tiles.axis.output && row.is_safe[x]) {
          visit(output, x * row.pixel_stride);
        }
      }
    };
    for_each_span<1>(row.channels, [&]<int Vectors, bool Whole>(std::int64_t channel) HWY_ATTR {
      Vector outputs[Side];
      transform_outputs<Side, Points>(points.data + index * points.tile_stride + channel, points.point_stride, outputs);
      const Vector bias = hn::LoadU(Floats(), row.bias + channel);
      for_each_output([&](int output, std::int64_t offset) HWY_ATTR {
        destination.put<Whole>(hn::Add(outputs[output], bias), offset + channel, row.channels - channel);
      });
    });
    if (needs_finish) {
      for_each_output([&](int /*output*/, std::int64_t offset) HWY_ATTR {
        row.epilogue->finish(row.pixels + offset, advanced(row.addend, offset), 1, row.channels, row.pixel_stride);
      });
    }
  });
}

/// Replaces each of the first `count` numbers by the sum of `terms` that start with it. It works in whole vectors.
HWY_INLINE void sum_windows(float* numbers, std::int64_t count, std::int64_t terms, std::int64_t step) {
  for (std::int64_t first = 0; first < count; first += lanes) {
    Vector sum = hn::Zero(Floats());
    for (std::int64_t term = 0; term < terms; ++term) {
      sum = hn::Add(sum, hn::LoadU(Floats(), numbers + first + term * step));
    }
    hn::StoreU(sum, Floats(), numbers + first);
  }
}

}  // namespace

HWY_FLATTEN void target_mark_safe_outputs(const RowTiles& given, Range range, const InputRow& row, const float* gains,
                                          float* workspace, bool* is_safe) {
  const RowTiles tiles = given;
  const Axis& axis = tiles.axis;
  const std::int64_t channels = row.channels;
  const std::int64_t first = tiles.origin(range.begin);
  const std::int64_t origins = tiles.origin(range.end - 1) + 1 - first;
  const std::int64_t inputs = origins + (tiles.span() - 1) * axis.dilation;
  float* const upper = workspace;
  float* const lower = workspace + inputs + lanes;
  std::fill_n(workspace, 2 * (inputs + lanes), 0.0F);
  const std::int64_t shift = first - axis.pad_begin;
  for (std::int64_t x = std::max<std::int64_t>(shift, 0); x < std::min(shift + inputs, axis.input); ++x) {
    Vector most = hn::Zero(Floats());
    Vector least = hn::Zero(Floats());
    for_each_span<1>(channels, [&]<int Vectors, bool Whole>(std::int64_t channel) HWY_ATTR {
      const Vector sizes = hn::Abs(load<Whole>(row.pixels + x * channels + channel, channels - channel));
      most = hn::MulAdd(sizes, load<Whole>(gains + channel, channels - channel), most);
      least = hn::MulAdd(sizes, load<Whole>(gains + channels + channel, channels - channel), least);
    });
    upper[x - shift] = hn::ReduceSum(Floats(), most);
    lower[x - shift] = hn::ReduceSum(Floats(), least);
  }
  sum_windows(upper, origins, tiles.span(), axis.dilation);
  sum_windows(lower, origins + (tiles.side - 1) * axis.dilation, axis.kernel, axis.dilation);
  for_each_tile(tiles, range, [&](std::int64_t /*index*/, std::int64_t origin) HWY_ATTR {
    const std::int64_t end = std::min(axis.output, origin + tiles.side * axis.dilation);
    for (std::int64_t x = origin; x < end; x += axis.dilation) {
      is_safe[x] = holds_fair_share(lower[x - first], upper[origin - first]);
    }
  });
}

void target_transform_row_input(const RowTiles& tiles, Range range, const InputRow& row, const TilePoints& points) {
  (tiles.points == 8 ? transform_input_tiles<8> : transform_input_tiles<7>)(tiles, range, row, points);
}

void target_transform_row_output(const RowTiles& tiles, Range range, const TilePoints& points, const OutputRow& row) {
  if (tiles.side == 6) {
    transform_output_tiles<6, 8>(tiles, range, points, row);
  } else {
    (tiles.points == 8 ? transform_output_tiles<4, 8> : transform_output_tiles<4, 7>)(tiles, range, points, row);
  }
}

}  // namespace tenon::cpu::convolution::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution::winograd {

HWY_EXPORT(target_mark_safe_outputs);
HWY_EXPORT(target_transform_row_input);
HWY_EXPORT(target_transform_row_output);

/// The kernel is evaluated as a polynomial at the point, and divided by the distances to the other points.
float kernel_factor(const RowTiles& tiles, std::int64_t point, std::int64_t tap) {
  constexpr std::array finite{0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0};
  if (point == std::ssize(finite)) {
    return tap == tiles.segment_taps - 1 ? 1 : 0;
  }
  double factor = std::pow(finite.at(point), tap);
  for (const double other : finite) {
    factor /= other == finite.at(point) ? 1 : finite.at(point) - other;
  }
  return static_cast<float>(factor);
}

std::int64_t marking_floats(const RowTiles& tiles, std::int64_t count) {
  return 2 * (count * tiles.side + (tiles.side + tiles.span()) * tiles.axis.dilation + gemm_format().lanes);
}

void mark_safe_outputs(const RowTiles& tiles, Range range, const InputRow& row, const float* gains, float* workspace,
                       bool* is_safe) {
  HWY_DYNAMIC_DISPATCH(target_mark_safe_outputs)(tiles, range, row, gains, workspace, is_safe);
}

void transform_row_input(const RowTiles& tiles, Range range, const InputRow& row, const TilePoints& points) {
  HWY_DYNAMIC_DISPATCH(target_transform_row_input)(tiles, range, row, points);
}

void transform_row_output(const RowTiles& tiles, Range range, const TilePoints& points, const OutputRow& row) {
  HWY_DYNAMIC_DISPATCH(target_transform_row_output)(tiles, range, points, row);
}

}  // namespace tenon::cpu::convolution::winograd
#endif
