// Winograd's transforms on vectors of channels.
#include "ops/convolution/winograd_transforms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/destination-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {
namespace {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

HWY_INLINE Vector times(float factor, Vector x) { return hn::Mul(hn::Set(Floats(), factor), x); }
HWY_INLINE Vector plus_times(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, sum);
}

/// The transforms along one axis. The kernel is evaluated as a polynomial at a few points, and divided there by the
/// product of the distances to the other points.
template <int Side>
struct Line;

/// The points are 0, 1, -1 and infinity.
template <>
struct Line<2> {
  static HWY_INLINE void kernel(const Vector (&g)[3], Vector (&out)[4]) {
    const Vector even = hn::Add(g[0], g[2]);
    out[0] = g[0];
    out[1] = times(0.5F, hn::Add(even, g[1]));
    out[2] = times(0.5F, hn::Sub(even, g[1]));
    out[3] = g[2];
  }

  static HWY_INLINE void input(const Vector (&d)[4], Vector (&out)[4]) {
    out[0] = hn::Sub(d[0], d[2]);
    out[1] = hn::Add(d[2], d[1]);
    out[2] = hn::Sub(d[2], d[1]);
    out[3] = hn::Sub(d[3], d[1]);
  }

  static HWY_INLINE void output(const Vector (&m)[4], Vector (&out)[2]) {
    out[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    out[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
};

/// The points are 0, a, -a, b, -b and infinity. With a * b near 1 the transforms amplify rounding errors far less
/// than with the textbook's 1 and 2, and the powers of these two are exact.
template <>
struct Line<4> {
  static constexpr float a = 0.625F;
  static constexpr float b = 1.5F;

  static HWY_INLINE void kernel(const Vector (&g)[3], Vector (&out)[6]) {
    out[0] = times(1 / (a * a * b * b), g[0]);
    kernel_pair(g, a, b, out[1], out[2]);
    kernel_pair(g, b, a, out[3], out[4]);
    out[5] = g[2];
  }

  static HWY_INLINE void input(const Vector (&d)[6], Vector (&out)[6]) {
    out[0] = plus_times(plus_times(d[4], -(a * a + b * b), d[2]), a * a * b * b, d[0]);
    input_pair(d, a, b, out[1], out[2]);
    input_pair(d, b, a, out[3], out[4]);
    out[5] = plus_times(plus_times(d[5], -(a * a + b * b), d[3]), a * a * b * b, d[1]);
  }

  static HWY_INLINE void output(const Vector (&m)[6], Vector (&out)[4]) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    out[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    out[1] = plus_times(times(a, odd_a), b, odd_b);
    out[2] = plus_times(times(a * a, even_a), b * b, even_b);
    out[3] = plus_times(plus_times(m[5], a * a * a, odd_a), b * b * b, odd_b);
  }

 private:
  static HWY_INLINE void kernel_pair(const Vector (&g)[3], float point, float other, Vector& plus, Vector& minus) {
    const float weight = 1 / (2 * point * point * (point * point - other * other));
    const Vector even = plus_times(g[0], point * point, g[2]);
    plus = times(weight, plus_times(even, point, g[1]));
    minus = times(weight, plus_times(even, -point, g[1]));
  }

  static HWY_INLINE void input_pair(const Vector (&d)[6], float point, float other, Vector& plus, Vector& minus) {
    const Vector even = plus_times(d[4], -other * other, d[2]);
    const Vector odd = plus_times(d[3], -other * other, d[1]);
    plus = plus_times(even, point, odd);
    minus = plus_times(even, -point, odd);
  }
};

HWY_INLINE void enlarge_line(const Vector (&points)[4], Vector (&out)[6]) {
  const Vector taps[3] = {points[0], hn::Sub(points[1], points[2]), points[3]};
  Line<4>::kernel(taps, out);
}

/// Applies a transform down the columns of a square and then along its rows.
template <int From, int To, void (*Transform)(const Vector (&)[From], Vector (&)[To]), typename Read, typename Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Vector halfway[To][From];
  TENON_UNROLL
  for (int x = 0; x < From; ++x) {
    Vector column[From];
    Vector transformed[To];
    TENON_UNROLL
    for (int y = 0; y < From; ++y) {
      column[y] = read(y * From + x);
    }
    Transform(column, transformed);
    TENON_UNROLL
    for (int y = 0; y < To; ++y) {
      halfway[y][x] = transformed[y];
    }
  }
  TENON_UNROLL
  for (int y = 0; y < To; ++y) {
    Vector transformed[To];
    Transform(halfway[y], transformed);
    TENON_UNROLL
    for (int x = 0; x < To; ++x) {
      write(y, x, transformed[x]);
    }
  }
}

template <int Side>
void transform_kernels_of(const float* taps, std::int64_t width, float* points, std::int64_t point_stride) {
  for (std::int64_t column = 0; column < width; column += lanes) {
    transform_square<3, Side + 2, Line<Side>::kernel>(
        [&](int tap) HWY_ATTR { return hn::LoadU(Floats(), taps + tap * width + column); },
        [&](int y, int x, Vector point)
            HWY_ATTR { hn::StoreU(point, Floats(), points + (y * (Side + 2) + x) * point_stride + column); });
  }
}

template <int Side, bool Whole>
HWY_INLINE void transform_input_vector(const winograd::InputTile& tile, std::int64_t channel) {
  float* points = tile.points + channel;
  const std::int64_t stride = tile.point_stride;
  const std::int64_t count = tile.channels - channel;
  transform_square<Side + 2, Side + 2, Line<Side>::input>(
      [&](int pixel) HWY_ATTR { return load<Whole>(tile.pixels[static_cast<std::size_t>(pixel)] + channel, count); },
      [&](int y, int x, Vector point) HWY_ATTR { hn::Store(point, Floats(), points + (y * (Side + 2) + x) * stride); });
}

template <int Side>
void transform_input_of(const winograd::InputTile& tile) {
  std::int64_t channel = 0;
  for (; channel + lanes <= tile.channels; channel += lanes) {
    transform_input_vector<Side, true>(tile, channel);
  }
  if (channel < tile.channels) {
    transform_input_vector<Side, false>(tile, channel);
  }
}

template <int Side, bool Whole>
HWY_INLINE void transform_output_vector(const winograd::OutputTile& tile, std::int64_t channel) {
  const Destination destination(tile.output, tile.addend, *tile.epilogue);
  const Vector bias = hn::LoadU(Floats(), tile.bias + channel);
  transform_square<Side + 2, Side, Line<Side>::output>(
      [&](int point) HWY_ATTR { return hn::Load(Floats(), tile.points + point * tile.point_stride + channel); },
      [&](int y, int x, Vector sums) HWY_ATTR {
        if (y < tile.rows && x < tile.columns) {
          const std::int64_t offset = y * tile.row_step + x * tile.column_step + channel;
          destination.put<Whole>(hn::Add(sums, bias), offset, tile.channels - channel);
        }
      });
}

template <int Side>
void transform_output_of(const winograd::OutputTile& tile) {
  std::int64_t channel = 0;
  for (; channel + lanes <= tile.channels; channel += lanes) {
    transform_output_vector<Side, true>(tile, channel);
  }
  if (channel < tile.channels) {
    transform_output_vector<Side, false>(tile, channel);
  }
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    const std::int64_t offset = row * tile.row_step;
    tile.epilogue->finish(tile.output + offset, advanced(tile.addend, offset), tile.columns, tile.channels,
                          tile.column_step);
  }
}

}  // namespace

void target_transform_kernels(int side, const float* taps, std::int64_t width, float* points, std::int64_t stride) {
  (side == 2 ? transform_kernels_of<2> : transform_kernels_of<4>)(taps, width, points, stride);
}

float target_measure_pixels(int side, const winograd::InputTile& tile, const float* gains, float* magnitudes) {
  constexpr int together = 4;
  Vector total = hn::Zero(Floats());
  for (int first = 0; first < (side + 2) * (side + 2); first += together) {
    Vector sums[together] = {hn::Zero(Floats()), hn::Zero(Floats()), hn::Zero(Floats()), hn::Zero(Floats())};
    for_each_span<1>(tile.channels, [&]<int Vectors, bool Whole>(std::int64_t channel) HWY_ATTR {
      const Vector lower = load<Whole>(gains + tile.channels + channel, tile.channels - channel);
      Vector all = hn::Zero(Floats());
      TENON_UNROLL
      for (int pixel = 0; pixel < together; ++pixel) {
        const Vector values = hn::Abs(load<Whole>(tile.pixels[first + pixel] + channel, tile.channels - channel));
        sums[pixel] = hn::MulAdd(values, lower, sums[pixel]);
        all = pixel == 0 ? values : hn::Add(all, values);
      }
      total = hn::MulAdd(all, load<Whole>(gains + channel, tile.channels - channel), total);
    });
    TENON_UNROLL
    for (int pixel = 0; pixel < together; ++pixel) {
      magnitudes[first + pixel] = hn::ReduceSum(Floats(), sums[pixel]);
    }
  }
  return hn::ReduceSum(Floats(), total);
}

void target_enlarge_kernels(const float* small, float* large, std::int64_t count) {
  for (std::int64_t index = 0; index < count; index += lanes) {
    transform_square<4, 6, enlarge_line>(
        [&](int point) HWY_ATTR { return hn::LoadU(Floats(), small + point * count + index); },
        [&](int y, int x, Vector point) HWY_ATTR { hn::StoreU(point, Floats(), large + (y * 6 + x) * count + index); });
  }
}

void target_transform_input(int side, const winograd::InputTile& tile) {
  (side == 2 ? transform_input_of<2> : transform_input_of<4>)(tile);
}

void target_transform_output(int side, const winograd::OutputTile& tile) {
  (side == 2 ? transform_output_of<2> : transform_output_of<4>)(tile);
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {

HWY_EXPORT(target_transform_kernels);
HWY_EXPORT(target_measure_pixels);
HWY_EXPORT(target_enlarge_kernels);
HWY_EXPORT(target_transform_input);
HWY_EXPORT(target_transform_output);

void winograd::transform_kernels(int side, const float* taps, std::int64_t width, float* points,
                                 std::int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(target_transform_kernels)(side, taps, width, points, point_stride);
}

float winograd::measure_pixels(int side, const InputTile& tile, const float* gains, float* magnitudes) {
  return HWY_DYNAMIC_DISPATCH(target_measure_pixels)(side, tile, gains, magnitudes);
}

void winograd::enlarge_kernels(const float* small, float* large, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(target_enlarge_kernels)(small, large, count);
}

void winograd::transform_input(int side, const InputTile& tile) {
  HWY_DYNAMIC_DISPATCH(target_transform_input)(side, tile);
}

void winograd::transform_output(int side, const OutputTile& tile) {
  HWY_DYNAMIC_DISPATCH(target_transform_output)(side, tile);
}

}  // namespace tenon::cpu::convolution
#endif
