// Runs the rows of a table, and reports each that fails.
#include "tests/support/run_tables.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <utility>

#include "tests/support/errors.hpp"

namespace tenon::testing {
namespace {

/// One way to present a row to the runtime.
struct Trial {
  std::string description;
  std::string model;
  std::vector<Value> inputs;
};

std::string type_text(const Value& input, bool has_fixed_sizes) {
  if (input.is_nothing()) {
    return "optional(float[])";
  }
  if (input.is_map()) {
    return "map(" + onnx_name(input.map().keys().dtype()) + ", " + onnx_name(input.map().values().dtype()) + ")";
  }
  if (input.is_sequence()) {
    return "seq(" + onnx_name(input.sequence().empty() ? DType::float32 : input.sequence()[0].dtype()) + "[])";
  }
  std::string sizes;
  for (const std::int64_t size : input.tensor().shape()) {
    sizes += sizes.empty() ? "" : ",";
    sizes += has_fixed_sizes ? std::to_string(size) : "?";
  }
  return onnx_name(input.tensor().dtype()) + (sizes.empty() ? "" : "[" + sizes + "]");
}

std::vector<Trial> trials_of(const std::string& model, const std::vector<const char*>& texts, std::int64_t opset) {
  std::string description = model;
  std::vector<Value> inputs;
  for (const char* text : texts) {
    description += std::string("\n  on ") + text;
    inputs.push_back(value(text));
  }
  if (!is_bare(model)) {
    return {{description, model_bytes(model, opset), inputs}};
  }
  std::vector<FreeValue> fixed;
  std::vector<FreeValue> unknown;
  std::vector<FreeValue> constant;
  std::vector<Value> not_constant;
  for (const Value& input : inputs) {
    fixed.push_back({type_text(input, true)});
    unknown.push_back({type_text(input, false)});
    constant.push_back({type_text(input, true), input.is_tensor() ? input.tensor() : Tensor()});
    if (!input.is_tensor()) {
      not_constant.push_back(input);
    }
  }
  return {{description + "\n  with fixed sizes", model_around(model, fixed, opset), inputs},
          {description + "\n  with unknown sizes", model_around(model, unknown, opset), inputs},
          {description + "\n  with constant inputs", model_around(model, constant, opset), not_constant}};
}

}  // namespace

Config config_for(std::vector<std::string> backends) {
  return {.backends = std::move(backends), .threads = 2, .log_level = LogLevel::error};
}

Program load(const std::string& text, const Config& config, std::int64_t opset) {
  return Runtime(config).load_bytes(model_bytes(text, opset));
}

std::vector<Value> run(const Program& program, std::vector<Value> inputs) {
  inputs.resize(std::max(inputs.size(), program.inputs().size()));
  std::vector<Value> outputs(program.outputs().size());
  program.make_context().run(inputs, outputs);
  return outputs;
}

void check_runs(std::initializer_list<RunCase> cases, const Config& config) {
  const Runtime runtime(config);
  for (const RunCase& row : cases) {
    for (const Trial& trial : trials_of(row.model, row.inputs, row.opset)) {
      INFO(trial.description);
      std::vector<Value> outputs;
      const std::string error = error_of([&] { outputs = run(runtime.load_bytes(trial.model), trial.inputs); });
      if (error != no_error) {
        FAIL_CHECK(error);
        break;
      }
      CHECK_EQ(outputs.size(), row.outputs.size());
      for (std::size_t index = 0; index < std::min(outputs.size(), row.outputs.size()); ++index) {
        const std::string found = difference(outputs[index], value(row.outputs[index]), row.tolerance);
        CHECK_MESSAGE(found.empty(), "output ", index, ": ", found);
      }
    }
  }
}

void check_refusals(std::initializer_list<RefusalCase> cases, const Config& config) {
  const Runtime runtime(config);
  for (const RefusalCase& row : cases) {
    for (const Trial& trial : trials_of(row.model, row.inputs, row.opset)) {
      INFO(trial.description, "\n  must say: ", row.message);
      CHECK_ERROR(row.message, run(runtime.load_bytes(trial.model), trial.inputs));
    }
  }
}

}  // namespace tenon::testing
