#include "cli/plugin_check/sketch.hpp"

#include <algorithm>

namespace tenon::cli {
namespace {

constexpr int size_guesses = 40;
constexpr std::int64_t most_usual_elements = 1 << 14;
constexpr std::int64_t most_swept_elements = 1 << 18;

Integers evaluated(const ValueType& type, const Integers& bindings) {
  Integers shape;
  for (const Dim& size : type.shape.value_or(Shape())) {
    shape.push_back(size.evaluate(bindings));
  }
  return shape;
}

/// The symbols that inference has left free, from the innermost axis of the first input on.
std::vector<std::uint32_t> open_sizes(const TypedGraph& typed) {
  std::vector<std::uint32_t> symbols;
  for (const ValueId input : typed.graph.inputs) {
    const Shape shape = typed.graph.type(input).shape.value_or(Shape());
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
      if (size->symbol() != nullptr && std::ranges::count(symbols, size->symbol()->id) == 0) {
        symbols.push_back(size->symbol()->id);
      }
    }
  }
  return symbols;
}

Integers integer_alternatives(const AttributeSchema& schema, bool may_pass_one) {
  if (schema.name.ends_with("axis")) {
    return {0, 1, -1};
  }
  if (!schema.fallback) {
    return {1, 2};
  }
  const std::int64_t usual = schema.fallback->values<std::int64_t>()->front();
  // ONNX gives no meaning to a flag of 2, but the author of an operator can refuse what has none.
  return usual != 0 && usual != 1 ? Integers{1, 3} : (may_pass_one ? Integers{0, 1, 2} : Integers{0, 1});
}

}  // namespace

std::size_t Sketch::fed_count() const {
  return std::ranges::count_if(inputs,
                               [](const Input& input) { return input.dtype != DType::none && !input.constant; });
}

DType Sketcher::pick_type(Sketch& sketch, const Operand& operand) {
  if (const auto bound = sketch.types.find(operand.variable); bound != sketch.types.end()) {
    return bound->second;
  }
  DType dtype = is_plain_ || below(2) == 0 ? DType::float32 : DType::none;
  while (dtype == DType::none || !operand.types.contains(dtype)) {
    dtype = dtype_from_number(below(64)).value_or(DType::none);
  }
  if (!operand.variable.empty()) {
    sketch.types[operand.variable] = dtype;
  }
  return dtype;
}

std::optional<Attribute> Sketcher::pick_attribute(const AttributeSchema& schema) {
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

Sketch::Input Sketcher::pick_input(Sketch& sketch, const Operand& operand) {
  Sketch::Input input{&operand, pick_type(sketch, operand)};
  if (operand.is_read_by_rule) {
    Integers shape(below(3));
    std::ranges::generate(shape, [&] { return 1 + below(2); });
    input.constant = random_elements(input.dtype, shape, random_, {static_cast<int>(below(2)), 3});
    return input;
  }
  const std::size_t position = sketch.fed_count();
  const bool is_like_first = position == 0 || is_uniform_ || (sketch.shares_sizes && below(2) == 0);
  input.shape.resize(is_like_first ? sketch.rank : below(3));
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    input.shape[axis].label = fmt::format("size{}_{}", sketch.shares_sizes ? 0 : position, input.shape.size() - axis);
  }
  return input;
}

void Sketcher::fill_in(Sketch& sketch) {
  for (const Operand& operand : definition_.signature.inputs) {
    for (std::int64_t copies = operand.is_variadic ? (is_plain_ ? 2 : 1 + below(3)) : 1; copies > 0; --copies) {
      const bool is_omitted = operand.is_optional && (is_plain_ || below(2) == 0);
      sketch.inputs.push_back(is_omitted ? Sketch::Input{&operand} : pick_input(sketch, operand));
    }
  }
  for (const AttributeSchema& schema : definition_.attributes) {
    const bool is_set = schema.is_required || (!is_plain_ && below(3) == 0);
    if (const std::optional<Attribute> value = is_set ? pick_attribute(schema) : std::nullopt) {
      sketch.attributes.set(schema.name, *value);
    }
  }
  for (const Operand& operand : definition_.signature.outputs) {
    sketch.output_count += sketch.output_count == 0 || !operand.is_optional || (!is_plain_ && below(2) == 0) ? 1 : 0;
  }
  is_plain_ = is_uniform_ = false;
}

Sketch Sketcher::guess() {
  Sketch sketch{.rank = below(5), .shares_sizes = below(2) == 0};
  fill_in(sketch);
  return sketch;
}

Sketch Sketcher::guess_plain(std::int64_t rank, bool is_uniform) {
  is_plain_ = true;
  is_uniform_ = is_uniform;
  Sketch sketch{.rank = rank, .shares_sizes = is_uniform || below(2) == 0};
  fill_in(sketch);
  return sketch;
}

std::vector<Attribute> Sketcher::alternatives(const Sketch& sketch, const AttributeSchema& schema) {
  std::vector<Attribute> values(schema.choices.begin(), schema.choices.end());
  if (schema.kind == TENON_ATTRIBUTE_INT) {
    std::ranges::copy(integer_alternatives(schema, is_private(definition_)), std::back_inserter(values));
  } else if (schema.kind == TENON_ATTRIBUTE_FLOAT) {
    values = {0.375F, 1.5F};
  } else if (schema.kind == TENON_ATTRIBUTE_INTS) {
    // One for each spatial axis, or for both ends of each.
    const std::int64_t count = std::max<std::int64_t>(sketch.rank - 2, 1);
    values = {Integers(count, 2), Integers(2 * count, 1)};
  }
  const Attribute* given = sketch.attributes.find(schema.name);
  std::erase_if(values,
                [&](const Attribute& value) { return given != nullptr ? value == *given : value == schema.fallback; });
  return values;
}

Trial Sketcher::solved(const Sketch& sketch, const Solver& solve) const {
  Trial trial{definition_.name};
  Graph& graph = trial.graph;
  Node node{.name = definition_.name,
            .domain = definition_.domain,
            .op = definition_.name,
            .opset = definition_.plugin.empty() ? 0 : definition_.since_version,
            .attributes = sketch.attributes};
  for (const Sketch::Input& input : sketch.inputs) {
    node.inputs.push_back(input.dtype == DType::none ? no_value
                          : input.constant           ? graph.add_value({}, ValueType::of(input.constant))
                                                     : add_input(graph, input.dtype, input.shape));
  }
  for (std::size_t output = 0; output < sketch.output_count; ++output) {
    node.outputs.push_back(graph.add_value(definition_.signature.outputs[output].name + std::to_string(output)));
  }
  graph.outputs = node.outputs;
  graph.nodes.push_back(std::move(node));
  try {
    trial.feeds = solve(infer(graph, registry_));
  } catch (const Error&) {
    return trial;
  }
  for (const auto& [name, value] : sketch.attributes) {
    trial.title += fmt::format(" {}={}", name, value.to_string());
  }
  return trial;
}

Integers Sketcher::draw_bindings(const TypedGraph& typed, const Integers& pool) {
  Integers bindings(typed.symbols.count);
  std::ranges::generate(bindings, [&] { return pool[below(std::ssize(pool))]; });
  return bindings;
}

/// Inference has written some input sizes in terms of others. Nothing if a check fails for these.
std::optional<Feed> Sketcher::feed_for(const TypedGraph& typed, Integers bindings, std::int64_t most_elements,
                                       Distribution distribution) {
  std::vector<Integers> shapes;
  shapes.reserve(typed.graph.inputs.size());
  for (const ValueId input : typed.graph.inputs) {
    shapes.push_back(evaluated(typed.graph.type(input), bindings));
  }
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    for (std::size_t axis = 0; axis < shapes[input].size(); ++axis) {
      bindings[typed.feed_types[input].shape.value()[axis].symbol()->id] = shapes[input][axis];
    }
  }
  const auto holds = [&](const Check& check) { return check.requirement.condition.holds(bindings); };
  const auto is_small = [&](const Integers& shape) { return checked_count(shape) <= most_elements; };
  const auto stays_small = [&](ValueId output) {
    return checked_count(evaluated(typed.graph.type(output), bindings)) <= 4 * most_swept_elements;
  };
  if (!std::ranges::all_of(typed.graph.checks, holds) || !std::ranges::all_of(shapes, is_small) ||
      (most_elements > most_usual_elements && !std::ranges::all_of(typed.graph.outputs, stays_small))) {
    return std::nullopt;
  }
  // With weights as large as other inputs, a recurrence magnifies rounding until no two backends agree.
  distribution.scale /=
      definition_.name.ends_with("LSTM") || definition_.name == "GRU" || definition_.name == "RNN" ? 8 : 1;
  distribution.lowest_integer = static_cast<int>(below(2));
  distribution.highest_integer = 1 + 2 * distribution.lowest_integer;
  Feed feed;
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    feed.emplace_back(as_tensor(random_elements(typed.feed_types[input].dtype, shapes[input], random_, distribution)));
  }
  return feed;
}

Trial Sketcher::trial_of(const Sketch& sketch, std::span<const Integers> pools, double scale) {
  return solved(sketch, [&](const TypedGraph& typed) {
    std::vector<Feed> feeds;
    for (const Integers& pool : pools) {
      std::optional<Feed> feed;
      for (int attempt = 0; !feed && attempt < size_guesses; ++attempt) {
        feed = feed_for(typed, draw_bindings(typed, pool), most_usual_elements, {.scale = scale});
      }
      if (feed) {
        feeds.push_back(std::move(*feed));
      }
    }
    return feeds;
  });
}

std::vector<Feed> Sketcher::feeds_along(const TypedGraph& typed, std::size_t open_size,
                                        std::span<const std::int64_t> sizes) {
  // A prime that is no factor of a likely block, so that the count of all elements meets every remainder too.
  constexpr std::int64_t row_count = 7;
  constexpr int attempts = 8;
  const std::vector<std::uint32_t> symbols = open_sizes(typed);
  std::vector<Feed> feeds;
  for (const std::int64_t size : open_size < symbols.size() ? sizes : sizes.first(0)) {
    std::optional<Feed> feed;
    for (int attempt = 0; !feed && attempt < attempts; ++attempt) {
      Integers bindings = draw_bindings(typed, attempt == 0 ? Integers{1} : Integers{1, 2, 3, 4});
      if (attempt == 0 && size >= first_size_after_a_block && size < long_sizes.back()) {
        bindings[symbols[open_size == 0 ? 1 % symbols.size() : 0]] = size < long_sizes.front() ? row_count : 2;
      }
      bindings[symbols[open_size]] = size;
      feed = feed_for(typed, std::move(bindings), most_swept_elements, {.marks_row_ends = true});
    }
    if (feed) {
      feeds.push_back(std::move(*feed));
    }
  }
  return feeds;
}

Trial Sketcher::sweep_of(const Sketch& sketch, std::size_t open_size) {
  std::span<const std::int64_t> sizes = swept_sizes();
  sizes = open_size == 0 ? sizes : std::span(std::ranges::find(sizes, first_size_after_a_block), sizes.end());
  Trial trial = solved(sketch, [&](const TypedGraph& typed) { return feeds_along(typed, open_size, sizes); });
  trial.kind = Trial::Kind::sweep;
  return trial;
}

Trial Sketcher::long_trial_of(const Sketch& sketch) {
  Trial trial = solved(sketch, [&](const TypedGraph& typed) { return feeds_along(typed, 0, long_sizes); });
  trial.kind = Trial::Kind::sweep;
  return trial;
}

}  // namespace tenon::cli
