#include "tests/gradients/differences.hpp"

#include <algorithm>
#include <numeric>

#include "core/eager/call.hpp"
#include "core/execute/handles.hpp"

namespace tenon::testing {
namespace {

constexpr double difference_step = 1e-6;
/// Rounding leaves about 1e-16 / step of each term in a difference.
constexpr Tolerance of_differences{1e-6, 1e-7};

bool holds_doubles(const Value& value) { return value.is_tensor() && value.tensor().dtype() == DType::float64; }

/// The positions of the values in float64, whose names are appended to `names`.
std::vector<std::size_t> find_doubles(const std::vector<Value>& values, const std::vector<ValueInfo>& described,
                                      std::vector<std::string>& names) {
  std::vector<std::size_t> positions;
  for (std::size_t position = 0; position < values.size(); ++position) {
    if (holds_doubles(values[position])) {
      positions.push_back(position);
      names.push_back(described[position].name);
    }
  }
  return positions;
}

/// A Program at one point, with a seed for each result.
struct Point {
  Point(Program loaded, std::vector<Value> given)
      : program(std::move(loaded)), inputs(std::move(given)), outputs(run(program, inputs)) {
    sources = find_doubles(inputs, program.inputs(), options.sources);
    results = find_doubles(outputs, program.outputs(), options.results);
    for (const std::size_t result : results) {
      seeds.emplace_back(random_tensor(DType::float64, outputs[result].tensor().shape(), 100 + result));
    }
  }

  std::vector<Value> inputs_and_seeds() const {
    std::vector<Value> all = inputs;
    all.insert(all.end(), seeds.begin(), seeds.end());
    return all;
  }

  /// The sum of the results' elements, each times its seed.
  double weighted_sum(Context& context, const std::vector<Value>& moved) const {
    std::vector<Value> values(outputs.size());
    context.reset();
    context.run(moved, values);
    double sum = 0;
    for (std::size_t index = 0; index < results.size(); ++index) {
      const std::span<const double> elements = values[results[index]].tensor().values<const double>();
      sum = std::inner_product(elements.begin(), elements.end(), seeds[index].tensor().values<double>().begin(), sum);
    }
    return sum;
  }

  Tensor differences(std::size_t source) const {
    Context context = program.make_context();
    std::vector<Value> moved = inputs;
    moved[source] = inputs[source].tensor().clone();
    Tensor slopes(DType::float64, moved[source].tensor().shape());
    double* slope = slopes.values<double>().data();
    for (double& moving : moved[source].tensor().values<double>()) {
      const double centre = moving;
      moving = centre + difference_step;
      const double above = weighted_sum(context, moved);
      moving = centre - difference_step;
      *slope++ = (above - weighted_sum(context, moved)) / (2 * difference_step);
      moving = centre;
    }
    return slopes;
  }

  Program program;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  DifferentiateOptions options;
  std::vector<std::size_t> sources;
  std::vector<std::size_t> results;
  std::vector<Value> seeds;
};

Tensor narrowed(const Tensor& wide) {
  if (wide.dtype() != DType::float64) {
    return wide;
  }
  const std::span<const double> elements = wide.values<const double>();
  return Tensor::from(wide.shape(), std::vector<float>(elements.begin(), elements.end()));
}

std::string declared_type(const Tensor& input, bool has_fixed_sizes) {
  std::string sizes;
  for (const std::int64_t size : input.shape()) {
    sizes += sizes.empty() ? "" : ",";
    sizes += has_fixed_sizes ? std::to_string(size) : "?";
  }
  return onnx_name(input.dtype()) + (sizes.empty() ? "" : "[" + sizes + "]");
}

struct Trial {
  std::string model;
  std::vector<Value> inputs;
};

Trial trial_of(const GradientCase& row, bool has_fixed_sizes, bool is_narrow = false) {
  Trial trial;
  std::vector<FreeValue> values;
  for (std::string_view text : row.inputs) {
    const bool is_positive = text.starts_with('+');
    const bool is_drawn = is_positive || text.starts_with('[');
    const bool is_fed = is_drawn || text.starts_with('$');
    text.remove_prefix(is_positive || text.starts_with('$') ? 1 : 0);
    Tensor input = tensor(!is_drawn ? std::string(text) : "double" + std::string(text == "[]" ? "" : text) + " {0}");
    if (is_drawn) {
      input = random_tensor(DType::float64, input.shape(), values.size(), is_positive ? 0.5 : -1, is_positive ? 2 : 1);
    }
    input = is_narrow ? narrowed(input) : input;
    const bool is_sized = has_fixed_sizes || !is_float(input.dtype());
    values.push_back({declared_type(input, is_sized), is_fed ? Tensor() : input});
    if (is_fed) {
      trial.inputs.emplace_back(input);
    }
  }
  trial.model = model_around(row.nodes, values, row.opset);
  return trial;
}

void check_narrow(const Runtime& runtime, const Trial& trial, const Point& wide) {
  std::vector<Value> inputs = wide.inputs_and_seeds();
  const std::vector<Value> expected = run(differentiate(wide.program, wide.options), inputs);
  std::ranges::transform(inputs, inputs.begin(), [](const Value& input) { return narrowed(input.tensor()); });
  const std::vector<Value> actual = run(differentiate(runtime.load_bytes(trial.model), wide.options), inputs);
  for (std::size_t output = 0; output < expected.size(); ++output) {
    const std::string found = difference(actual[output], narrowed(expected[output].tensor()), Tolerance{1e-4, 1e-5});
    CHECK_MESSAGE(found.empty(), "output ", output, ": ", found);
  }
}

/// Makes a call for each node of the Program's file, on a tape.
std::vector<Array> call_nodes(const Program& program, const std::vector<Array>& inputs, const Device& device) {
  const Graph& graph = RuntimeAccess::model(program)->source();
  const std::shared_ptr<Session>& session = ArrayAccess::session(device);
  std::map<ValueId, Array> arrays;
  const auto arrays_of = [&](const std::vector<ValueId>& values) {
    std::vector<Array> found;
    for (const ValueId value : values) {
      const ConstantPtr elements = value != no_value ? graph.type(value).constant : nullptr;
      found.push_back(elements ? constant_array(elements, device) : arrays[value]);
    }
    return found;
  };
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    arrays[graph.inputs[position]] = inputs[position];
  }
  const Recording recording;
  for (const Node& node : graph.nodes) {
    const std::vector<Array> operands = arrays_of(node.inputs);
    std::vector<Output> outputs(node.outputs.size());
    make_call({session, ArrayAccess::place(device), *operators_of(*session).find(node.domain, node.op, node.opset),
               node.attributes, operands, outputs, node.opset});
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      arrays[node.outputs[position]] = outputs[position].array;
    }
  }
  return arrays_of(graph.outputs);
}

/// The tape's gradients of some results, and zeros if none of them is tracked.
std::vector<Array> tape_gradients(const std::vector<Array>& results, const std::vector<Array>& sources,
                                  const std::vector<Array>& seeds) {
  std::vector<Array> tracked{sources[0]};
  std::vector<Array> their_seeds{Array::full(DType::float64, sources[0].shape(), 0, sources[0].device())};
  for (std::size_t position = 0; position < results.size(); ++position) {
    if (is_tracked(results[position])) {
      tracked.push_back(results[position]);
      their_seeds.push_back(seeds[position]);
    }
  }
  return gradients(tracked, sources, their_seeds, {.is_recorded = true});
}

}  // namespace

void check_tape(const Runtime& runtime, const Program& program, const std::vector<Value>& inputs) {
  const Point point(program, inputs);
  const Device device(runtime);
  std::vector<Array> given;
  std::vector<Array> sources;
  for (const Value& input : inputs) {
    given.emplace_back(input, device);
    if (holds_doubles(input)) {
      require_gradient(sources.emplace_back(given.back()));
    }
  }
  const std::vector<Array> outputs = call_nodes(program, given, device);
  std::vector<Array> results;
  results.reserve(point.results.size());
  for (const std::size_t result : point.results) {
    results.push_back(outputs[result]);
  }

  // Each order differentiates the results and the gradients so far.
  const Point next(differentiate(program, point.options), point.inputs_and_seeds());
  for (const Point* order : {&point, &next}) {
    std::vector<Array> seeds;
    seeds.reserve(order->seeds.size());
    for (const Value& seed : order->seeds) {
      seeds.emplace_back(seed, device);
    }
    const std::vector<Array> found = tape_gradients(results, sources, seeds);
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const std::string fault =
          difference(found[index].read(), order->differences(point.sources[index]), of_differences);
      CHECK_MESSAGE(fault.empty(), "order ", order == &point ? 1 : 2, ", source ", index, ": ", fault);
    }
    results.insert(results.end(), found.begin(), found.end());
  }
}

void check_differences(const Program& program, const std::vector<Value>& inputs, int order) {
  const Point point(program, inputs);
  const Program derived = differentiate(program, point.options);
  const std::vector<Value> outputs = run(derived, point.inputs_and_seeds());
  REQUIRE_EQ(outputs.size(), point.outputs.size() + point.sources.size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const bool is_gradient = output >= point.outputs.size();
    const Value expected =
        is_gradient ? point.differences(point.sources[output - point.outputs.size()]) : point.outputs[output];
    const std::string found = difference(outputs[output], expected, of_differences);
    CHECK_MESSAGE(found.empty(), derived.outputs()[output].name, ": ", found);
  }
  if (order > 1) {
    INFO("at the next order");
    check_differences(derived, point.inputs_and_seeds(), order - 1);
  }
}

void check_gradients(const std::vector<GradientCase>& cases) {
  Config config = config_for();
  config.threads = 1;
  const Runtime reference(config);
  config.backends = {"cpu-onednn", "reference"};
  const Runtime cpu(config);
  for (const GradientCase& row : cases) {
    INFO(row.nodes, " on ", std::string(row.inputs.front()));
    const auto attempt = [](const char* way, const auto& check) {
      INFO(std::string(way));
      CHECK_EQ(error_of(check), no_error);
    };
    const Trial fixed = trial_of(row, true);
    const Trial unknown = trial_of(row, row.needs_fixed_sizes);
    attempt("with fixed sizes", [&] { check_differences(reference.load_bytes(fixed.model), fixed.inputs); });
    attempt("with unknown sizes", [&] { check_differences(reference.load_bytes(unknown.model), unknown.inputs); });
    if (!row.draws) {
      attempt("on the tape", [&] { check_tape(reference, reference.load_bytes(fixed.model), fixed.inputs); });
    }
    attempt("in float32", [&] {
      check_narrow(cpu, trial_of(row, true, true), Point(reference.load_bytes(fixed.model), fixed.inputs));
    });
  }
}

}  // namespace tenon::testing
