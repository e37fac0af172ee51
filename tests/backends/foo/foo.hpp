// Runs models on the FOO backend, and reads its counters.
#pragma once

#include "core/execute/handles.hpp"
#include "samples/vendor_backend/foo_driver.h"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

/// FOO before reference. Its commands are held up, so a missing wait shows as a wrong answer.
inline Config foo_config(std::map<std::string, std::string> settings = {}) {
  Config config = config_for({"foo", "reference"});
  settings.emplace("latency_us", "200");
  config.backend_settings["foo"] = std::move(settings);
  return config;
}

inline const foo_counters& counters_of(const Runtime& runtime) {
  const Backend& foo = RuntimeAccess::platform(runtime).plugins.backends().front();
  return *static_cast<const foo_counters*>(foo.extension(FOO_COUNTERS_EXTENSION, FOO_COUNTERS_VERSION));
}

/// An initializer with seeded elements, as in `float[2, 3] name = {...}`.
inline std::string weight(const std::string& name, const std::vector<std::int64_t>& shape, double low = -1,
                          double high = 1) {
  const Tensor elements = random_tensor(DType::float32, shape, std::hash<std::string>()(name), low, high);
  std::string text = "float" + elements.type_name().substr(std::string_view("float32").size()) + " " + name + " = {";
  for (const float element : elements.values<const float>()) {
    text += (text.back() == '{' ? "" : ", ") + std::to_string(element);
  }
  return text + "}";
}

inline Tensor image(std::vector<std::int64_t> shape) {
  return random_tensor(DType::float32, std::move(shape), 5, -4, 4);
}

/// The program gives what reference with no pass gives, for each input in turn and then the first again.
inline void check_against_reference(const Program& program, const std::string& model, std::vector<Tensor> inputs,
                                    Tolerance tolerance = {1e-5, 1e-5}) {
  Config plain = config_for();
  plain.disabled_passes = {"all"};
  const Program oracle = load(model, plain);
  Context context = program.make_context();
  inputs.push_back(inputs.front());
  for (const Tensor& input : inputs) {
    const std::vector<Value> expected = run(oracle, {input});
    std::vector<Value> actual(expected.size());
    context.run(std::vector<Value>{input}, actual);
    for (std::size_t output = 0; output < expected.size(); ++output) {
      CHECK_MESSAGE(difference(actual[output], expected[output], tolerance) == "", input.type_name(), ", output ",
                    output);
    }
  }
}

}  // namespace tenon::testing
