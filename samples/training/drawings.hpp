// Makes up training data: digits that are drawn with an unsteady hand, at a random size, slant, place and thickness.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <string_view>
#include <tenon/tensor.hpp>

inline constexpr std::int64_t side = 16;

struct Batch {
  tenon::Tensor drawings;  ///< float32[count, 1, side, side]
  tenon::Tensor digits;    ///< int64[count]
};

class Draughtsman {
 public:
  Batch draw_batch(std::int64_t count) {
    Batch batch{{tenon::DType::float32, {count, 1, side, side}}, {tenon::DType::int64, {count}}};
    for (std::int64_t index = 0; index < count; ++index) {
      const auto digit = static_cast<std::int64_t>(random_() % strokes.size());
      batch.digits.values<std::int64_t>()[index] = digit;
      draw(strokes[digit], batch.drawings.values<float>().subspan(index * side * side, side * side));
    }
    return batch;
  }

 private:
  struct Point {
    double across;
    double down;
  };

  /// A pair of figures is a point, across and down, and a comma lifts the pen.
  static constexpr std::array<std::string_view, 10> strokes{
      "40 11 04 07 29 69 87 82 60 40",    "22 50 59",       "02 20 60 82 74 09 89",
      "01 30 60 82 64 34 65 87 69 29 08", "00 05 85,70 79", "80 10 04 54 86 78 49 08",
      "70 30 04 07 29 69 87 75 44 05",    "00 80 39",       "44 12 20 60 72 44 07 29 69 87 44",
      "83 55 24 02 20 60 82 86 59 19"};

  double between(double low, double high) { return low + ((high - low) * static_cast<double>(random_()) / 0x1p32); }

  static void draw_line(Point from, Point to, double thickness, std::span<float> pixels) {
    const Point course{to.across - from.across, to.down - from.down};
    const double square = (course.across * course.across) + (course.down * course.down);
    for (std::int64_t row = 0; row < side; ++row) {
      for (std::int64_t column = 0; column < side; ++column) {
        const Point offset{static_cast<double>(column) - from.across, static_cast<double>(row) - from.down};
        const double along = ((offset.across * course.across) + (offset.down * course.down)) / square;
        const double nearest = std::clamp(along, 0.0, 1.0);
        if (std::hypot(offset.across - (nearest * course.across), offset.down - (nearest * course.down)) < thickness) {
          pixels[(row * side) + column] = 1;
        }
      }
    }
  }

  void draw(std::string_view figures, std::span<float> pixels) {
    const Point size{between(0.75, 1.35), between(1, 1.45)};
    const Point centre{between(6.2, 8.8), between(6.2, 8.8)};
    const double slant = between(-0.15, 0.15);
    const double thickness = between(0.55, 1.3);
    std::optional<Point> pen;
    for (std::size_t first = 0; first < figures.size(); first += 3) {
      const double across = figures[first] - '0' - 4 + between(-0.4, 0.4);
      const double down = figures[first + 1] - '0' - 4.5 + between(-0.4, 0.4);
      const Point point{centre.across + (size.across * across) + (slant * down), centre.down + (size.down * down)};
      if (pen) {
        draw_line(*pen, point, thickness, pixels);
      }
      pen = figures.substr(first + 2).starts_with(',') ? std::nullopt : std::optional(point);
    }
  }

  std::mt19937 random_{7};
};
