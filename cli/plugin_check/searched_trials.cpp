// Finds valid nodes of any operator, a private one too. It guesses types, ranks and attributes, and lets inference
// say which sizes those need.
#include <algorithm>
#include <map>

#include "cli/plugin_check/trial.hpp"
#include "core/infer/static_inferer.hpp"

namespace tenon::cli {
namespace {

constexpr int most_guesses = 20000;
constexpr std::size_t enough_trials = 24;
/// Once valid nodes turn up, a few more guesses find what there is to find.
constexpr int guesses_after_a_find = 1500;
constexpr int size_guesses = 40;
constexpr std::int64_t most_elements = 1 << 14;

/// For each feed, the sizes that its symbols draw from: odd, even, larger, with units, and with empty ones.
const std::array<Integers, 5> size_pools{Integers{3, 5, 7}, {2, 4, 6}, {2, 3, 17, 18, 33, 64}, {1, 1, 2}, {0, 0, 2, 3}};

class Search {
 public:
  Search(const Definition& definition, const OpRegistry& registry) : definition_(definition), registry_(registry) {}

  std::vector<Trial> run() {
    std::vector<Trial> trials;
    for (int left = most_guesses; left > 0 && trials.size() < enough_trials; --left) {
      try {
        Trial trial = guess();
        trial.feeds = solve(infer(trial.graph, registry_));
        if (!trial.feeds.empty()) {
          trials.push_back(with_weights(trial));
          trials.push_back(std::move(trial));
          left = std::min(left, guesses_after_a_find);
        }
      } catch (const Error&) {
        continue;
      }
    }
    return trials;
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  DType pick_type(const Operand& operand) {
    if (const auto bound = types_.find(operand.variable); bound != types_.end()) {
      return bound->second;
    }
    DType dtype = below(2) == 0 ? DType::float32 : DType::none;
    while (dtype == DType::none || !operand.types.contains(dtype)) {
      dtype = dtype_from_number(below(64)).value_or(DType::none);
    }
    if (!operand.variable.empty()) {
      types_[operand.variable] = dtype;
    }
    return dtype;
  }

  std::optional<Attribute> pick_attribute(const AttributeSchema& schema) {
    if (!schema.choices.empty()) {
      return schema.choices[below(std::ssize(schema.choices))];
    }
    switch (schema.kind) {
      case TENON_ATTRIBUTE_INT: return schema.is_required ? 1 + below(below(2) == 0 ? 3 : 70) : below(2);
      case TENON_ATTRIBUTE_FLOAT: return 0.25F * static_cast<float>(1 + below(6));
      case TENON_ATTRIBUTE_INTS: return Integers(1 + below(4), 1 + below(2));
      default: return std::nullopt;
    }
  }

  ValueId pick_input(Graph& graph, const Operand& operand, std::int64_t usual_rank, bool shares_sizes) {
    const DType dtype = pick_type(operand);
    if (operand.is_read_by_rule) {
      Integers shape(below(3));
      std::ranges::generate(shape, [&] { return 1 + below(2); });
      return graph.add_value({}, ValueType::of(random_elements(dtype, shape, random_, static_cast<int>(below(2)), 3)));
    }
    const bool is_like_first = graph.inputs.empty() || (shares_sizes && below(2) == 0);
    std::vector<DeclaredSize> shape(is_like_first ? usual_rank : below(3));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis].label = fmt::format("size{}_{}", shares_sizes ? 0 : graph.inputs.size(), shape.size() - axis);
    }
    return add_input(graph, dtype, std::move(shape));
  }

  Trial guess() {
    types_.clear();
    Trial trial{definition_.name};
    Node node{.name = definition_.name,
              .domain = definition_.domain,
              .op = definition_.name,
              .opset = definition_.plugin.empty() ? 0 : definition_.since_version};
    const std::int64_t rank = below(5);
    const bool shares_sizes = below(2) == 0;
    for (const Operand& operand : definition_.signature.inputs) {
      for (std::int64_t copies = operand.is_variadic ? 1 + below(3) : 1; copies > 0; --copies) {
        const bool is_omitted = operand.is_optional && below(2) == 0;
        node.inputs.push_back(is_omitted ? no_value : pick_input(trial.graph, operand, rank, shares_sizes));
      }
    }
    for (const AttributeSchema& schema : definition_.attributes) {
      if (const std::optional<Attribute> value =
              schema.is_required || below(3) == 0 ? pick_attribute(schema) : std::nullopt) {
        node.attributes.set(schema.name, *value);
        trial.title += fmt::format(" {}={}", schema.name, value->to_string());
      }
    }
    for (const Operand& operand : definition_.signature.outputs) {
      if (node.outputs.empty() || !operand.is_optional || below(2) == 0) {
        node.outputs.push_back(trial.graph.add_value(operand.name + std::to_string(node.outputs.size())));
      }
    }
    trial.graph.outputs = node.outputs;
    trial.graph.nodes.push_back(std::move(node));
    return trial;
  }

  /// Inference has written some input sizes in terms of others. The rest are drawn until every check holds.
  std::optional<Feed> draw_feed(const TypedGraph& typed, const Integers& pool) {
    Integers bindings(typed.symbols.count);
    std::ranges::generate(bindings, [&] { return pool[below(std::ssize(pool))]; });
    std::vector<Integers> shapes;
    for (const ValueId input : typed.graph.inputs) {
      Integers& shape = shapes.emplace_back();
      for (const Dim& size : typed.graph.type(input).shape.value_or(Shape())) {
        shape.push_back(size.evaluate(bindings));
      }
    }
    for (std::size_t input = 0; input < shapes.size(); ++input) {
      for (std::size_t axis = 0; axis < shapes[input].size(); ++axis) {
        bindings[typed.feed_types[input].shape.value()[axis].symbol()->id] = shapes[input][axis];
      }
    }
    const auto holds = [&](const Check& check) { return check.requirement.condition.holds(bindings); };
    const auto is_small = [](const Integers& shape) { return checked_count(shape) <= most_elements; };
    if (!std::ranges::all_of(typed.graph.checks, holds) || !std::ranges::all_of(shapes, is_small)) {
      return std::nullopt;
    }
    Feed feed;
    const auto lowest = static_cast<int>(below(2));
    for (std::size_t input = 0; input < shapes.size(); ++input) {
      feed.emplace_back(
          as_tensor(random_elements(typed.feed_types[input].dtype, shapes[input], random_, lowest, 1 + 2 * lowest)));
    }
    return feed;
  }

  std::vector<Feed> solve(const TypedGraph& typed) {
    std::vector<Feed> feeds;
    for (const Integers& pool : size_pools) {
      std::optional<Feed> feed;
      for (int attempt = 0; !feed && attempt < size_guesses; ++attempt) {
        feed = draw_feed(typed, pool);
      }
      if (feed) {
        feeds.push_back(std::move(*feed));
      }
    }
    return feeds;
  }

  /// The same node with every input but the first as a constant, which is when kernels pack them.
  static Trial with_weights(const Trial& trial) {
    Trial fixed{trial.title + " with weights", trial.graph, {trial.feeds.front()}};
    for (; fixed.graph.inputs.size() > 1; fixed.graph.inputs.pop_back(), fixed.feeds[0].pop_back()) {
      const Tensor& weight = fixed.feeds[0].back().tensor();
      GraphValue& value = fixed.graph.values[fixed.graph.inputs.back()];
      value = {value.name, ValueType::of(Constant::copy_of(weight.dtype(), weight.shape(), weight.data()))};
    }
    return fixed;
  }

  const Definition& definition_;
  const OpRegistry& registry_;
  Random random_{3};
  std::map<std::string, DType> types_;
};

}  // namespace

std::vector<Trial> search_trials(const Definition& definition, const OpRegistry& registry) {
  return Search(definition, registry).run();
}

}  // namespace tenon::cli
