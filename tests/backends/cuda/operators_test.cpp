// The operators that sample, select, scatter and generate, against `reference`.
#include "tests/backends/cuda/cases.hpp"

namespace tenon::testing {
namespace {

void check_resize(const Config& config) {
  const auto resize = [](const std::string& attributes) { return "y = Resize<" + attributes + R"(>(x, "", scales))"; };
  const std::string uneven = "const float[4] {1, 1, 1.7, 0.6}";
  for (const char* transform :
       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"}) {
    for (const char* mode : {"nearest", "linear", "cubic"}) {
      check(config, {{resize(fmt::format(R"(mode = "{}", coordinate_transformation_mode = "{}")", mode, transform)),
                      {"float[2, 3, 5, 7]", uneven}}});
    }
  }
  const std::string cropped = R"(y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize",
                                            extrapolation_value = 9.0)";
  check(config, {{resize(R"(mode = "cubic", antialias = 1, exclude_outside = 1)"), {"float[1, 2, 9, 20]", uneven}},
                 {resize(R"(nearest_mode = "ceil")"), {"int64[2, 3, 4, 6]", "const float[4] {2, 1, 1.5, 1}"}},
                 {resize(R"(mode = "linear")"), {"float16[2, 3, 4, 2]", "const float[4] {1, 2, 1.5, 3}"}},
                 {resize(R"(mode = "linear")"), {"float[4] {1, inf, -0.0, 3}", "const float[1] {3}"}},
                 {resize(R"(mode = "nearest")"), {"uint8[2, 3]", "const float[2] {1, 1}"}},
                 {cropped + R"(, axes = [2, 1]>(x, roi, "", sizes))",
                  {"float[2, 5, 6]", "float[4] {-0.2, 0.1, 0.9, 1.3}", list({7, 4})}},
                 {cropped + R"(>(x, roi, "", sizes))",
                  {"float[2, 2, 5, 6]", "const float[8] {0, 0, 0.3, 0, 1, 1, 0.8, 1}", list({2, 2, 5, 3})}}});
  for (const char* mode : {R"(mode = "nearest")", R"(mode = "linear")"}) {
    check(config, {{"x = Conv(image, w) " + resize(mode),
                    {"float[2, 4, 3, 5]", "const float[8, 4, 1, 1]", uneven},
                    "Convert Conv Resize Convert"}});
  }
}

void check_sampling(const Config& config) {
  const std::string grid = "float[1, 2, 3, 2] {-1, 1, 0, 0.25, -1.3, 0.4, 2.9, -4.2, 0.7, nan, 0.33, -0.5}";
  for (int aligns = 0; const char* mode : {"linear", "nearest", "cubic"}) {
    for (const char* padding : {"zeros", "border", "reflection"}) {
      check(config, {{fmt::format(R"(y = GridSample<mode = "{}", padding_mode = "{}", align_corners = {}>(x, grid))",
                                  mode, padding, aligns++ % 2),
                      {"float[1, 11, 4, 5]", grid}}});
    }
  }
  const std::vector<std::string> regions{"float[2, 10, 6, 7]",
                                         "float[4, 4] {0, 0, 6, 5, 1.2, 0.5, 3.9, 4.1, -9, 2, 15, 20, 4, 4, 3, 3}",
                                         "int64[4] {1, 0, 1, 0}"};
  check(config, {{"y = GridSample(x, grid)", {"float16[2, 3, 3, 4, 5]", "float[2, 2, 3, 2, 3]"}},
                 {"p = Conv(x, w) y = GridSample(p, grid)",
                  {"float[2, 4, 3, 5]", "const float[9, 4, 1, 1]", "float[2, 3, 2, 2]"},
                  "Convert Conv GridSample"},
                 {"y = RoiAlign<output_height = 2, output_width = 3>(x, rois, batch)", regions},
                 {R"(y = RoiAlign<output_height = 3, mode = "max", sampling_ratio = 2, spatial_scale = 0.5,
                                  coordinate_transformation_mode = "output_half_pixel">(x, rois, batch))",
                  regions}});
}

void check_scans(const Config& config) {
  const std::string all = "a = CumSum(x, axis) b = CumSum<exclusive = 1, reverse = 1>(x, axis)";
  check(config, {{all, {"float[3, 5, 2]", "const int64 {1}"}},
                 {all, {"float[2, 4500]", "const int64 {-1}"}},
                 {all, {"int32[70, 3]", "const int64 {0}"}},
                 {all, {"float16[2, 300]", "const int64 {1}"}},
                 {"r = Neg(x) y = CumProd<exclusive = 1>(r, axis)", {"int64[2, 40]", "const int64 {1}"}}});
}

void check_top_k(const Config& config) {
  const std::string both = "a, b = TopK<axis = 1>(x, k) c, d = TopK<axis = 1, largest = 0>(x, k)";
  check(config, {{both, {"float[1, 9] {1, nan, -0.0, 0, -inf, 1, inf, nan, -2}", list({9})}},
                 {both, {"int64[1, 3] {9223372036854775807, -9223372036854775808, 0}", list({1})}},
                 {both, {"float16[2, 70, 3]", list({5})}},
                 {both, {"float[3, 1]", list({1})}},
                 // Three rounds of a tournament, and then merges across tiles.
                 {"a, b = TopK(x, k)", {"int8[2, 4200]", list({1000})}},
                 {"a, b = TopK(x, k)", {"float[2, 4200]", list({4000})}}});
}

void check_scatters(const Config& config) {
  for (const char* reduction : {"none", "add", "mul", "max", "min", "mean"}) {
    for (const std::string type : {"float16", "int32"}) {
      check(config, {{fmt::format(R"(y = ScatterElements<axis = 1, reduction = "{}">(x, i, u))", reduction),
                      {type + "[3, 4]", "int32[2, 5] {0, -4, 3, 0, 1, 2, 2, -2, 2, 0}", type + "[2, 5]"}},
                     {fmt::format(R"(y = ScatterND<reduction = "{}">(x, i, u))", reduction),
                      {type + "[3, 2, 8]", "int64[4, 2] {2, 1, 0, 0, -1, -1, 2, 1}", type + "[4, 8]"}}});
    }
  }
  check(config, {{"r = Neg(x) y = ScatterElements(r, i, u)", {"float[101]", "int64[2500]", "float[2500]"}},
                 {"y = ScatterND(x, i, u)", {"uint8[3]", "int64[0, 1]", "uint8[0]"}}});
}

void check_data_dependent_sizes(const Config& config) {
  const std::string suppress = "y = NonMaxSuppression(boxes, scores, most, overlap, least)";
  check(config,
        {{"y = NonZero(x)", {"bool[3, 2, 700]"}},
         {"y = NonZero(x)", {"float[5] {0, -0.0, nan, 1, 0}"}},
         {"y = NonZero(x)", {"int8[2, 2] {0}"}},
         {"y = NonZero(x)", {"int8[0, 2]"}},
         {"y = Compress<axis = 1>(x, keep) z = Compress(x, keep)", {"float16[2, 5, 4]", "bool[4] {0, 1, 1, 0}"}},
         {suppress, {"float[2, 300, 4]", "float[2, 2, 300]", "int64[1] {20}", "float[1] {0.05}", "float[1] {-0.9}"}},
         {suppress, {"float[1, 300, 4]", "float[1, 1, 300]", "int64[1] {300}", "float[1] {0.5}", "float[1] {0.5}"}},
         {"y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most)",
          {"float[1, 3, 4] {0, 0, 2, 2, 1, 1, 2, 2, 5, 5, 1, 1}", "float[1, 1, 3] {nan, 1, 1}", "int64[1] {9}"}},
         {"y = NonMaxSuppression(boxes, scores)", {"float[1, 3, 4]", "float[1, 1, 3]"}}});
}

void check_generators(const Config& config) {
  check(config,
        {{"y = OneHot<axis = 1>(i, depth, values)", {"int64[2, 3] {0, -1, 4, -5, 2, 3}", list({4}), "float16[2]"}},
         {"y = OneHot(i, depth, values)", {"float[5] {1.9, -0.5, nan, 1e30, -3}", list({3}), "int64[2]"}},
         {"y = RandomNormalLike<mean = 1.0, scale = 2.0>(x) z = RandomUniformLike<seed = 3.0, low = -2.0>(x)",
          {"float[3, 5]"}},
         {"y = Bernoulli<dtype = 9>(x) z = Bernoulli(x)", {"float16[40]"}}});
}

void check_signals(const Config& config) {
  for (const char* op : {"Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}) {
    check(config, {{fmt::format("y = {}(x)", op), {"float[7] {-inf, -1, -0.3, 0, 0.8, 2, nan}"}}});
  }
  check(
      config,
      {{"y = STFT(x, step, window)", {"float[2, 50, 1]", "const int64 {5}", "float[20]"}},
       {R"(y = STFT<onesided = 0>(x, step, "", size))", {"float[1, 9, 2]", "const int64 {2}", "const int64 {5}"}},
       {"y = DFT(x, size, axis) z = DFT<inverse = 1>(x)", {"float[2, 6, 3, 2]", "const int64 {9}", "const int64 {1}"}},
       {"y = DFT<inverse = 1, onesided = 1>(x, size)", {"float[2, 151, 2]", "const int64 {300}"}}});
}

void check_decoding(const Config& config) {
  check(config, {{"y = RotaryEmbedding(x, c, s, at)",
                  {"float[2, 3, 2, 8]", "float[5, 4]", "float[5, 4]", "int64[2, 2] {4, 0, 1, 2}"},
                  "RotaryEmbedding"},
                 {"y = RotaryEmbedding<num_heads = 2, interleaved = 1, rotary_embedding_dim = 4>(x, c, s)",
                  {"float16[2, 3, 12]", "float16[2, 3, 2]", "float16[2, 3, 2]"}},
                 {"y = TensorScatter(past, x)", {"int8[2, 5, 3]", "int8[2, 2, 3]"}}});
  for (const std::string indices : {"at = Identity(i)", "at = Neg(i)"}) {
    check(config, {{indices + R"( y = TensorScatter<mode = "circular">(past, x, at))",
                    {"int64[3] {-7, 4, 4}", "float16[3, 2, 5, 8]", "float16[3, 2, 3, 8]"}}});
  }
}

void check_bad_data(const Config& config) {
  const auto refuses = [&](const char* nodes, const std::vector<std::string>& operands, const char* reason) {
    const Drawing model(nodes, operands);
    CHECK_ERROR(reason, run(Runtime(config).load_bytes(model.bytes), model.feeds));
  };
  const char* out_of_range = "index 3 is out of range for size 3";
  refuses("y = ScatterElements(x, i, u)", {"float[3]", "int64[2] {0, 3}", "float[2]"}, out_of_range);
  refuses("y = Compress(x, keep)", {"float[3]", "bool[4] {0, 1, 0, 1}"}, out_of_range);
  refuses("y = Compress(x, keep)", {"float[3]", "bool[4] {1}"}, "selects 4 indices");
  refuses("g = Gather(x, i) y = NonZero(g)", {"float[3]", "int64[1] {3}"}, out_of_range);
  refuses("y = RotaryEmbedding(x, c, s, at)", {"float[1, 1, 1, 2]", "float[3, 1]", "float[3, 1]", "int64[1, 1] {3}"},
          out_of_range);
  refuses("at = Neg(i) y = TensorScatter(past, x, at)", {"int64[1] {-2}", "float[1, 3, 1]", "float[1, 2, 1]"},
          out_of_range);
  refuses("y = TensorScatter(past, x, at)", {"float[1, 3, 1]", "float[1, 2, 1]", "int64[1] {2}"},
          "write index 2 is out of range");
  refuses("y = RoiAlign(x, rois, batch)", {"float[3, 1, 2, 2]", "float[1, 4]", "int64[1] {3}"}, out_of_range);
  refuses("y = RoiAlign(x, rois, batch)", {"float[1, 1, 2, 2]", "float[1, 4] {0, 0, nan, 1}", "int64[1] {0}"},
          "region 0 must have finite corners");
  refuses("y = NonMaxSuppression(boxes, scores, most, overlap)",
          {"float[1, 1, 4]", "float[1, 1, 1]", "int64[1] {1}", "float[1] {2}"}, "iou_threshold must be from 0 to 1");
}

void check_operators(const Config& config) {
  SUBCASE("Resize") { check_resize(config); }
  SUBCASE("GridSample and RoiAlign") { check_sampling(config); }
  SUBCASE("running sums") { check_scans(config); }
  SUBCASE("TopK") { check_top_k(config); }
  SUBCASE("scatters apply duplicates in order") { check_scatters(config); }
  SUBCASE("sizes that depend on data") { check_data_dependent_sizes(config); }
  SUBCASE("OneHot and random numbers") { check_generators(config); }
  SUBCASE("signals") { check_signals(config); }
  SUBCASE("rotation and static caches") { check_decoding(config); }
  SUBCASE("bad data is an error") { check_bad_data(config); }
}

TEST_CASE("in simulation, sampling and selection agree with reference") { check_operators(simulated().config); }

TEST_CASE("on a GPU, sampling and selection agree with reference" * doctest::skip()) { check_operators(gpu().config); }

}  // namespace
}  // namespace tenon::testing
