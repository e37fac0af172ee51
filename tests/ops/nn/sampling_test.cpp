// Resizing, sampling at given places, and the operators on boxes.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* tens = "float[4] {0, 10, 20, 30}";

std::string resize(const std::string& mode, const std::string& transformation, const std::string& rest) {
  return "y = Resize<mode = \"" + mode + "\", coordinate_transformation_mode = \"" + transformation + "\"" + rest;
}

TEST_CASE("Resize multiplies sizes in float32, and keeps them symbolic where a fraction gives the same") {
  const std::string by_scales = R"(y = Resize(x, "", scales))";
  check_types({
      {by_scales, {"float[N, H, W]", "float[3] {1, 2, 0.5}"}, {"float32[N, 2*H, W // 2]"}},
      {by_scales, {"float[10, 100, 3]", "float[3] {0.7, 0.53, 0.33333334}"}, {"float32[7, 52, 1]"}},
      {by_scales, {"float[H, W]", "float[2] {0.7, 1.3}"}, {"float32[(7*H) // 10, ?]"}},
      {R"(y = Resize<axes = [-1]>(x, "", scales))", {"float[N, W]", "float[1]"}, {"float32[N, ?]"}},
      {R"(y = Resize<keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes))",
       {"float[30, 40]", "int64[2] {10, 10}"},
       {"float32[8, 10]"}},
  });
}

TEST_CASE("Resize") {
  const std::string scaled = R"(>(x, "", scales))";
  const std::string sized = R"(>(x, "", "", sizes))";
  check_runs({
      {resize("nearest", "half_pixel", sized), {tens, "int64[1] {2}"}, {"float[2] {0, 20}"}},
      {resize("nearest", "half_pixel", R"(, nearest_mode = "round_prefer_ceil")" + sized),
       {tens, "int64[1] {2}"},
       {"float[2] {10, 30}"}},
      {resize("nearest", "asymmetric", R"(, nearest_mode = "floor")" + scaled),
       {"int64[2] {9007199254740993, -1}", "float[1] {2}"},
       {"int64[4] {9007199254740993, 9007199254740993, -1, -1}"}},
      {resize("linear", "half_pixel", scaled), {"float[2] {0, 8}", "float[1] {2}"}, {"float[4] {0, 2, 6, 8}"}},
      {resize("linear", "half_pixel", scaled), {"uint8[2] {0, 255}", "float[1] {2}"}, {"uint8[4] {0, 64, 191, 255}"}},
      {resize("linear", "align_corners", sized), {tens, "int64[1] {3}"}, {"float[3] {0, 15, 30}"}},
      {resize("linear", "pytorch_half_pixel", sized), {tens, "int64[1] {1}"}, {"float[1] {0}"}},
      {resize("linear", "half_pixel_symmetric", scaled), {tens, "float[1] {0.6}"}, {"float[2] {6.666667, 23.333334}"}},
      {resize("linear", "half_pixel", ", antialias = 1" + sized), {tens, "int64[1] {2}"}, {"float[2] {6.25, 23.75}"}},
      {resize("cubic", "half_pixel", sized), {"float[4] {0, 32, 0, 0}", "int64[1] {2}"}, {"float[2] {19, -3}"}},
      {resize("cubic", "half_pixel", sized), {"uint8[4] {0, 32, 0, 0}", "int64[1] {2}"}, {"uint8[2] {19, 0}"}},
      {resize("linear", "tf_crop_and_resize", R"(, extrapolation_value = -1.0>(x, roi, "", sizes))"),
       {tens, "float[2] {0.5, 1.5}", "int64[1] {3}"},
       {"float[3] {15, 30, -1}"}},
      {"y = Resize(x, none, none, sizes)", {"float[1] {3}", "float[0] {}", "int64[1] {2}"}, {"float[2] {3}"}, 11},
      {"y = Resize(x, scales)", {"float[1, 4] {1, 2, 3, 4}", "float[2] {2, 0.6}"}, {"float[2, 2] {1, 3, 1, 3}"}, 10},
      {R"(y = Upsample<mode = "linear">(x, scales))",
       {"float[2] {0, 8}", "float[1] {2}"},
       {"float[4] {0, 4, 8, 8}"},
       9},
      {"y = Upsample<height_scale = 1.0, width_scale = 2.0>(x)",
       {"float[1, 1, 1, 2] {1, 2}"},
       {"float[1, 1, 1, 4] {1, 1, 2, 2}"},
       1},
  });
  check_refusals({
      {"y = Resize(x)", {tens}, "one of scales and sizes must be given"},
      {R"(y = Resize(x, "", scales, sizes))", {tens, "float[1] {2}", "int64[1] {2}"}, "only one of scales and sizes"},
      {R"(y = Resize(x, "", scales))", {tens, "float[1] {nan}"}, "a scale must be positive"},
      {R"(y = Resize(x, "", "", sizes))", {tens, "int64[1] {-2}"}, "sizes must be at least 0, got -2"},
      {R"(y = Resize(x, "", "", sizes))", {"float[0] {}", "int64[1] {2}"}, "an empty axis cannot be resized to 2"},
  });
}

TEST_CASE("grids") {
  const char* row = "float[1, 1, 3] {10, 20, 40}";
  const char* points = "float[1, 3, 1] {-1.5, 0.25, 3}";
  check_runs({
      {"y = GridSample<align_corners = 1>(x, grid)", {row, points}, {"float[1, 1, 3] {5, 25, 0}"}},
      {R"(y = GridSample<align_corners = 1, padding_mode = "border">(x, grid))",
       {row, points},
       {"float[1, 1, 3] {10, 25, 40}"}},
      {R"(y = GridSample<align_corners = 1, padding_mode = "reflection">(x, grid))",
       {row, points},
       {"float[1, 1, 3] {15, 25, 10}"}},
      {R"(y = GridSample<mode = "nearest">(x, grid))",
       {row, "float[1, 3, 1] {0.5, nan, inf}"},
       {"float[1, 1, 3] {40, 0, 0}"}},
      {R"(y = GridSample<mode = "bilinear">(x, grid))",
       {"float[1, 1, 2, 2] {1, 2, 3, 4}", "float[1, 1, 1, 2] {0.5, -0.5}"},
       {"float[1, 1, 1, 1] {2}"},
       16},
      {"y = AffineGrid(theta, size)",
       {"float[1, 2, 3] {2, 0, 10, 0, 1, 20}", "int64[4] {1, 1, 1, 2}"},
       {"float[1, 1, 2, 2] {9, 20, 11, 20}"}},
      {"y = AffineGrid<align_corners = 1>(theta, size)",
       {"float[1, 2, 3] {2, 0, 10, 0, 1, 20}", "int64[4] {1, 1, 1, 2}"},
       {"float[1, 1, 2, 2] {8, 20, 12, 20}"}},
  });
}

TEST_CASE("pooling over boxes") {
  const char* image = "float[1, 1, 2, 4] {0, 1, 2, 3, 10, 11, 12, 13}";
  const std::string align = "y = RoiAlign<output_width = 2>(x, rois, i)";
  check_runs({
      {align, {image, "float[1, 4] {0, 0, 4, 2}", "int64[1] {0}"}, {"float[1, 1, 1, 2] {5.5, 7.5}"}},
      {align, {image, "float[1, 4] {0, 0, 2, 1}", "int64[1] {0}"}, {"float[1, 1, 1, 2] {5.5, 6.5}"}, 10},
      {"y = MaxRoiPool<pooled_shape = [1, 2]>(x, rois)",
       {image, "float[2, 5] {0, 0, 0, 3, 1, 0, 9, 9, 12, 12}"},
       {"float[2, 1, 1, 2] {11, 13, 0, 0}"}},
  });
  check_refusals({
      {align, {image, "float[1, 4] {0, 0, 4, 2}", "int64[1] {1}"}, "batch index 1 is out of range for a batch of 1"},
      {align, {image, "float[1, 4] {0, 0, inf, 2}", "int64[1] {0}"}, "must be finite"},
      {align, {image, "float[1, 4] {0, 0, 1e9, 2}", "int64[1] {0}"}, "at most 2^24 samples"},
  });
}

TEST_CASE("NonMaxSuppression") {
  // The second box is half of the first, with its corners the other way round.
  const char* boxes = "float[1, 3, 4] {0, 0, 2, 2, 2, 1, 0, 0, 5, 5, 6, 6}";
  const char* scores = "float[1, 1, 3] {0.8, 0.9, 0.1}";
  const std::string nodes = "y = NonMaxSuppression(boxes, scores, most, overlap, least)";
  check_runs({
      {nodes, {boxes, scores, "int64 {9}", "float {0.4}", "float {0}"}, {"int64[2, 3] {0, 0, 1, 0, 0, 2}"}},
      {nodes, {boxes, scores, "int64 {9}", "float {0.5}", "float {0.1}"}, {"int64[2, 3] {0, 0, 1, 0, 0, 0}"}},
      {nodes, {boxes, scores, "int64[1] {1}", "float {1}", "float {0}"}, {"int64[1, 3] {0, 0, 1}"}},
      {"y = NonMaxSuppression(boxes, scores)", {boxes, scores}, {"int64[0, 3] {}"}},
  });
  check_refusals(
      {{nodes, {boxes, scores, "int64 {9}", "float {2}", "float {0}"}, "iou_threshold must be from 0 to 1"}});
}

}  // namespace
}  // namespace tenon::testing
