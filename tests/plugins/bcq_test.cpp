// The BCQ operators, against matmuls with the matrix that the planes spell out.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config with_bcq() {
  Config config = config_for();
  config.plugins = {"bcq"};
  return config;
}

/// Random planes, whose padding bits are random too.
struct Weights {
  Weights(const std::vector<std::int32_t>& bits_and_rows, std::int64_t columns)
      : clusters(Tensor::from({static_cast<std::int64_t>(bits_and_rows.size() / 2), 2}, bits_and_rows)) {
    std::vector<std::size_t> row_of_plane;
    for (std::size_t entry = 0; entry < bits_and_rows.size(); entry += 2) {
      for (int row = 0; row < bits_and_rows[entry + 1]; ++row) {
        row_of_plane.insert(row_of_plane.end(), bits_and_rows[entry], matrix.size());
        matrix.emplace_back(columns);
      }
    }
    const auto planes = static_cast<std::int64_t>(row_of_plane.size());
    const std::int64_t words = (columns + 31) / 32;
    scales = random_tensor(DType::float32, {planes}, 1, 0.1, 1);
    binary = random_tensor(DType::int32, {planes, words}, 2, INT32_MIN, INT32_MAX);
    for (std::int64_t plane = 0; plane < planes; ++plane) {
      const float scale = scales.values<float>()[plane];
      const std::span<const std::int32_t> signs = binary.values<std::int32_t>().subspan(plane * words);
      for (std::int64_t column = 0; column < columns; ++column) {
        matrix[row_of_plane[plane]][column] += ((signs[column / 32] >> (column % 32)) & 1) != 0 ? scale : -scale;
      }
    }
  }

  Tensor clusters;
  Tensor scales;
  Tensor binary;
  std::vector<std::vector<double>> matrix;
};

Tensor relu_of_matmul(const Weights& weights, const Tensor& x, const Tensor& bias) {
  const std::int64_t columns = x.shape()[1];
  const std::span<const float> elements = x.values<float>();
  std::vector<float> result;
  for (std::size_t row = 0; row < weights.matrix.size(); ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      double sum = bias.values<float>()[row];
      for (std::int64_t inner = 0; inner < x.shape()[0]; ++inner) {
        sum += weights.matrix[row][inner] * elements[(inner * columns) + column];
      }
      result.push_back(static_cast<float>(std::max(sum, 0.0)));
    }
  }
  return Tensor::from({bias.count(), columns}, result);
}

TEST_CASE("BCQFullyConnected equals the dense matmul, whether the signs are constant or fed") {
  const Runtime runtime(with_bcq());
  const std::initializer_list<std::pair<std::vector<std::int32_t>, std::int64_t>> rows = {
      {{1, 1}, 1}, {{1, 10, 2, 0, 3, 10}, 31}, {{4, 16}, 32}, {{3, 50, 1, 13}, 100}, {{2, 1100}, 257}, {{2, 3}, 0},
  };
  for (const auto& [clusters, hidden_size] : rows) {
    const Weights weights(clusters, hidden_size);
    const Tensor bias = random_tensor(DType::float32, {static_cast<std::int64_t>(weights.matrix.size())}, 3);
    const std::string node = fmt::format(
        R"(y = example.bcq.BCQFullyConnected<hidden_size = {}, activation = "relu">(x, s, b, bias, c))", hidden_size);
    for (const bool is_fed : {false, true}) {
      const Program program =
          runtime.load_bytes(model_around(node, {{"float[K, N]"},
                                                 {"", weights.scales},
                                                 {"int32[P, W]", is_fed ? Tensor() : weights.binary},
                                                 {"", bias},
                                                 {"", weights.clusters}}));
      for (const std::int64_t columns : {1, 0, 6}) {
        INFO(node, " on ", columns, " columns, fed: ", is_fed);
        const Tensor x = random_tensor(DType::float32, {hidden_size, columns}, 4);
        if (columns > 1 && hidden_size > 0) {
          x.values<float>().back() = INFINITY;
        }
        const Value y = run(program, is_fed ? std::vector<Value>{x, weights.binary} : std::vector<Value>{x}).at(0);
        CHECK(difference(y, relu_of_matmul(weights, x, bias), Tolerance{1e-5, 1e-4}) == "");
      }
    }
  }
}

// These spell the matrix {{1, -1, 1}, {2.5, 1.5, -2.5}}.
constexpr const char* plane_scales = "float[3] {1, 2, 0.5}";
constexpr const char* binary = "int32[3, 1] {5, 3, -15}";
constexpr const char* clusters = "int32[2, 2] {1, 1, 2, 1}";

std::string fully_connected(const char* attributes = "hidden_size = 3", const char* bias = "") {
  return fmt::format("y = example.bcq.BCQFullyConnected<{}>(x, s, b, {}, c)", attributes, bias);
}
std::string gather(int axis) {
  return fmt::format("y = example.bcq.BCQGather<hidden_size = 3, axis = {}>(s, b, i, c)", axis);
}

TEST_CASE("a small matrix, worked by hand") {
  check_runs(
      {
          {fully_connected(),
           {"float[3, 1] {1, 10, 100}", plane_scales, binary, clusters},
           {"float[2, 1] {91, -232.5}"}},
          // The two planes of the second row have opposite signs where the infinity is.
          {fully_connected(),
           {"float[3, 2] {1, 1, inf, nan, 1, 1}", plane_scales, binary, clusters},
           {"float[2, 2] {-inf, nan, inf, nan}"}},
          {gather(0), {plane_scales, binary, "int32[2] {-1, 0}", clusters}, {"float[2, 3] {2.5, 1.5, -2.5, 1, -1, 1}"}},
          {gather(0), {plane_scales, binary, "int64 {0}", clusters}, {"float[3] {1, -1, 1}"}},
          {gather(1), {plane_scales, binary, "int64[1, 2] {2, -2}", clusters}, {"float[2, 1, 2] {1, -1, -2.5, 1.5}"}},
          {gather(1), {plane_scales, binary, "int32[0] {}", clusters}, {"float[2, 0] {}"}},
      },
      with_bcq());
}

TEST_CASE("operands that describe no matrix are refused") {
  const char* x = "float[3, 1] {0}";
  check_refusals(
      {
          {fully_connected(),
           {"float[4, 1] {0}", plane_scales, binary, clusters},
           "x and hidden_size must match, got 4 and 3"},
          {fully_connected(), {"float[3] {0}", plane_scales, binary, clusters}, "x must have rank 2, got 1"},
          {fully_connected(), {x, "float[2] {0}", binary, clusters}, "scales and clusters must match, got 2 and 3"},
          {fully_connected(),
           {x, plane_scales, "int32[4, 1] {0}", clusters},
           "binary and clusters must match, got 4 and 3"},
          {fully_connected(),
           {x, plane_scales, "int32[3, 2] {0}", clusters},
           "binary and hidden_size must match, got 2 and 1"},
          {fully_connected(), {x, plane_scales, binary, "int32[1, 3] {1}"}, "the columns of clusters"},
          {fully_connected(),
           {x, plane_scales, binary, "int32[1, 2] {0, 3}"},
           "the bits of a cluster must be at least 1, got 0"},
          {fully_connected(),
           {x, plane_scales, binary, "int32[2, 2] {1, 4, 1, -1}"},
           "rows of a cluster must be at least 0, got -1"},
          {fully_connected("hidden_size = 3", "bias"),
           {x, plane_scales, binary, "float[3] {0}", clusters},
           "bias and clusters"},
          {fully_connected("hidden_size = -1"),
           {x, plane_scales, binary, clusters},
           "hidden_size must be at least 0, got -1"},
          {fully_connected(R"(activation = "none")"), {x, plane_scales, binary, clusters}, "hidden_size"},
          {fully_connected(R"(hidden_size = 3, activation = "tanh")"),
           {x, plane_scales, binary, clusters},
           "got \"tanh\""},
          {gather(2), {plane_scales, binary, "int32 {0}", clusters}, "axis must be 0 or 1, got 2"},
          {gather(0), {plane_scales, binary, "int32 {2}", clusters}, "index 2 is out of range for an axis of size 2"},
          {gather(1), {plane_scales, binary, "int64 {-4}", clusters}, "index -4 is out of range for an axis of size 3"},
      },
      with_bcq());
}

TEST_CASE("without the plugin, the error names the operator and its domain") {
  for (const char* words : {"BCQGather", "example.bcq"}) {
    check_refusals({{gather(0), {plane_scales, binary, "int32 {0}", clusters}, words}});
  }
}

}  // namespace
}  // namespace tenon::testing
