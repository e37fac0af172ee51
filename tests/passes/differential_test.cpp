// Random small graphs must give the same answers on cpu-onednn with every pass as on reference with none.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// Every value is an image [n, channels, h, w] or a list of rows [n, h * w, channels], whatever the sizes are.
struct Operand {
  std::string name;
  int channels;
  bool is_image;
};

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed), input_channels_(pick<int>({1, 3, 8, 16})) {
    values_.push_back({"x", input_channels_, true});
    for (int count = 3 + below(10); count > 0; --count) {
      add_step();
    }
  }

  int input_channels() const { return input_channels_; }

  std::string text() {
    std::vector<std::string> outputs;
    for (const Operand& value : values_) {
      if (&value == &values_.back() || below(6) == 0) {
        outputs.push_back("float[] " + value.name);
      }
    }
    return fmt::format("g (float[n, {}, h, w] x) => ({}) <{}> {{\n{}}}", input_channels_, fmt::join(outputs, ", "),
                       fmt::join(constants_, ", "), nodes_);
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(static_cast<int>(choices.size()))];
  }

  /// Half the time, a weight of this shape that the graph has already.
  std::string weight(const std::vector<int>& shape, double scale = 1, double offset = 0) {
    const std::string type = shape.empty() ? "float" : fmt::format("float[{}]", fmt::join(shape, ", "));
    std::string& name = weights_[fmt::format("{} {} {}", type, scale, offset)];
    if (name.empty() || below(2) == 0) {
      std::size_t count = 1;
      for (const int size : shape) {
        count *= size;
      }
      std::vector<std::string> elements(count);
      std::ranges::generate(elements, [&] { return fmt::format("{:.6f}", offset + scale * (below(33) - 16) / 16); });
      name = constant(type, fmt::to_string(fmt::join(elements, ", ")));
    }
    return name;
  }

  std::string constant(const std::string& type, const std::string& elements) {
    constants_.push_back(fmt::format("{} c{} = {{{}}}", type, constants_.size(), elements));
    return fmt::format("c{}", constants_.size() - 1);
  }

  std::string list(const std::vector<int>& values) {
    return constant(fmt::format("int64[{}]", values.size()), fmt::to_string(fmt::join(values, ", ")));
  }

  std::string node(const std::string& op, const std::vector<std::string>& inputs) {
    std::string name = fmt::format("v{}", node_count_++);
    nodes_ += fmt::format("  {} = {}({})\n", name, op, fmt::join(inputs, ", "));
    return name;
  }

  std::string per_channel(const Operand& like) {
    return like.is_image ? weight({like.channels, 1, 1}) : weight({like.channels});
  }

  std::string partner(const Operand& like) {
    std::vector<std::string> names;
    for (const Operand& value : values_) {
      if (value.is_image == like.is_image && value.channels == like.channels) {
        names.push_back(value.name);
      }
    }
    return pick(names);
  }

  void add_step() {
    Operand value = below(4) == 0 ? pick(values_) : values_.back();
    if (below(2) == 0) {
      add_elementwise(value);
    } else if (value.is_image) {
      add_image_step(value);
    } else {
      add_row_step(value);
    }
    values_.push_back(value);
  }

  void add_elementwise(Operand& value) {
    const std::string& x = value.name;
    const auto arithmetic = pick<std::string>({"Add", "Add", "Mul", "Sub", "Max"});
    switch (below(7)) {
      case 0:
        value.name = node(
            pick<std::string>({"Relu", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Neg", "Gelu", "Identity"}), {x});
        break;
      case 1: value.name = node("Clip", {x, constant("float", "0"), constant("float", "1.5")}); break;
      case 2: value.name = node(arithmetic, {x, partner(value)}); break;
      case 3: value.name = node(arithmetic, {partner(value), x}); break;
      case 4: value.name = node(arithmetic, {x, below(2) == 0 ? per_channel(value) : weight({})}); break;
      case 5: value.name = node("Mul", {x, node("Sigmoid", {x})}); break;
      default: {
        const std::string erf = node("Erf", {node("Div", {x, constant("float", "1.4142135")})});
        value.name =
            node("Mul", {node("Mul", {x, node("Add", {erf, constant("float", "1")})}), constant("float", "0.5")});
      }
    }
  }

  void add_image_step(Operand& value) {
    const std::string& x = value.name;
    const int channels = value.channels;
    switch (below(9)) {
      case 0:
      case 1:
      case 2: {
        const int side = pick<int>({1, 3});
        const int groups = below(3) == 0 ? channels : 1;
        value.channels = groups > 1 || below(2) == 0 ? channels : pick<int>({3, 8, 16});
        const double scale = 1 / std::sqrt(channels * side * side / static_cast<double>(groups));
        std::vector<std::string> inputs{x, weight({value.channels, channels / groups, side, side}, scale),
                                        weight({value.channels})};
        inputs.resize(2 + below(2));
        value.name = node(
            fmt::format("Conv<group = {}, pads = [{}]>", groups, fmt::join(std::vector(4, side / 2), ", ")), inputs);
        break;
      }
      case 3:
        value.name = node("BatchNormalization",
                          {x, weight({channels}), weight({channels}), weight({channels}), weight({channels}, 0.5, 1)});
        break;
      case 4:
        value.name =
            node(pick<std::string>({"MaxPool", "AveragePool"}) + "<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>", {x});
        break;
      case 5: value.name = node("Mul", {x, node("Sigmoid", {node("GlobalAveragePool", {x})})}); break;
      case 6:
        value.name =
            node("Slice", {node("Concat<axis = 1>", {x, partner(value)}), list({1}), list({channels + 1}), list({1})});
        break;
      default:
        value.name = node("Transpose<perm = [0, 2, 1]>", {node("Reshape", {x, list({0, 0, -1})})});
        value.is_image = false;
    }
  }

  void add_row_step(Operand& value) {
    const std::string& x = value.name;
    const int channels = value.channels;
    switch (below(7)) {
      case 0:
      case 1:
        value.channels = below(2) == 0 ? channels : pick<int>({3, 8, 16});
        value.name = node("MatMul", {x, weight({channels, value.channels}, 1 / std::sqrt(channels))});
        break;
      case 2:
        value.name = node("LayerNormalization<epsilon = 0.01>", {x, weight({channels}), weight({channels})});
        break;
      case 3: value.name = node(pick<std::string>({"Softmax", "Softmax<axis = 1>"}), {x}); break;
      case 4: {
        const std::string keys = node("Transpose<perm = [0, 2, 1]>", {partner(value)});
        const std::string scores = node("Mul", {node("MatMul", {x, keys}), constant("float", "0.25")});
        value.name = node("MatMul", {node("Softmax", {scores}), partner(value)});
        break;
      }
      case 5: value.name = node("Reshape<allowzero = 1>", {node("Flatten<axis = 2>", {x}), node("Shape", {x})}); break;
      default: {
        const std::string shape = node("Concat<axis = 0>", {list({0, 0}), node("Shape<start = 2>", {"x"})});
        value.name = node("Reshape", {node("Transpose<perm = [0, 2, 1]>", {x}), shape});
        value.is_image = true;
      }
    }
  }

  std::mt19937 random_;
  int input_channels_;
  int node_count_ = 0;
  std::vector<Operand> values_;
  std::vector<std::string> constants_;
  std::map<std::string, std::string> weights_;
  std::string nodes_;
};

/// Rounding errors grow with the largest element, since later steps subtract nearly equal values.
Tolerance tolerance_for(const Value& expected) {
  float largest = 1;
  for (const float element : expected.tensor().values<const float>()) {
    largest = std::max(largest, std::abs(element));
  }
  return {1e-4, 5e-5 * largest};
}

TEST_CASE("optimisation never changes an answer") {
  Config plain = config_for();
  plain.disabled_passes = {"all"};
  const Runtime oracle(plain);
  const Runtime optimising(config_for({"cpu-onednn", "reference"}));
  const char* wanted = std::getenv("TENON_RANDOM_GRAPHS");
  const unsigned graphs = wanted != nullptr ? std::stoul(wanted) : 300;

  for (unsigned seed = 0; seed < graphs; ++seed) {
    RandomGraph graph(seed);
    const std::string text = graph.text();
    INFO("seed ", seed, ": ", text.substr(0, text.find('<')), text.substr(text.find("{\n")));
    const std::string bytes = model_bytes(text);
    const Program expected = oracle.load_bytes(bytes);
    const Program actual = optimising.load_bytes(bytes);
    for (const auto [batch, height, width] : {std::array{2, 5, 4}, {0, 3, 3}, {1, 1, 1}, {1, 9, 12}, {2, 5, 4}}) {
      const Values inputs{
          {"x", random_tensor(DType::float32, {batch, graph.input_channels(), height, width}, seed + batch)}};
      const Values got = actual.run(inputs);
      for (const auto& [name, value] : expected.run(inputs)) {
        const std::string fault = difference(got.at(name), value, tolerance_for(value));
        CHECK_MESSAGE(fault.empty(), name, " at ", inputs.at("x").tensor().type_name(), ": ", fault);
      }
    }
  }
}

}  // namespace
}  // namespace tenon::testing
