// Tables of nodes that must give on the device what they give on `reference`.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/report/plan_report.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing {

struct Case {
  std::string nodes;
  /// In the order of first reading. "float[2, 3]" is drawn at random, and "float[2] {1, 2}" is as written. Each is
  /// fed unless it starts with "const ".
  std::vector<std::string> operands;
  /// If not empty, the plan's kernels and conversions.
  std::string steps;

  struct Expected {
    /// If not empty, a part of what some step says of its implementation.
    std::string kernel;
    std::optional<Tolerance> tolerance;
  };
  Expected expected;
};

inline std::string list(std::initializer_list<std::int64_t> values) {
  return fmt::format("const int64[{}] {{{}}}", values.size(), fmt::join(values, ", "));
}

inline Tensor drawn(const std::string& text, std::uint64_t seed) {
  if (text.ends_with('}')) {
    return tensor(text);
  }
  const Tensor form = tensor(text + " {0}");
  const double high = is_integer(form.dtype()) ? 100 : 1;
  const double low = is_signed(form.dtype()) || is_float(form.dtype()) ? -high : 0;
  return random_tensor(form.dtype(), {form.shape().begin(), form.shape().end()}, seed, low, high);
}

/// A case's model, and what it is fed.
struct Drawing {
  Drawing(const std::string& nodes, const std::vector<std::string>& operands) {
    std::vector<FreeValue> values;
    for (const std::string& operand : operands) {
      const bool is_constant = operand.starts_with("const ");
      const std::string text = operand.substr(is_constant ? 6 : 0);
      const Tensor value = drawn(text, values.size() + 1);
      values.push_back({text.substr(0, text.find(" {")), is_constant ? value : Tensor()});
      if (!is_constant) {
        feeds.emplace_back(value);
      }
    }
    bytes = model_around(nodes, values);
  }

  std::string bytes;
  std::vector<Value> feeds;
};

inline void check(const Config& config, const std::vector<Case>& cases, std::optional<Tolerance> tolerance = {}) {
  Config plain = config_for();
  plain.plugins = {"bcq", "ort-contrib"};
  for (const Case& row : cases) {
    INFO(row.nodes, " on ", fmt::format("{}", fmt::join(row.operands, "; ")));
    const auto [model, feeds] = Drawing(row.nodes, row.operands);
    const Program program = Runtime(config).load_bytes(model);
    std::vector<std::string> steps;
    std::string kernels;
    for (const StepReport& step : describe_plan(program, feeds).steps) {
      kernels += step.kernel + ";";
      if (step.op == "Convert" || !(step.backend == "core" || step.nodes.empty())) {
        steps.push_back(step.op);
      }
    }
    CHECK_MESSAGE(kernels.find(row.expected.kernel) != std::string::npos, kernels);
    if (!row.steps.empty()) {
      CHECK(fmt::format("{}", fmt::join(steps, " ")) == row.steps);
    }
    const std::vector<Value> expected = run(Runtime(plain).load_bytes(model), feeds);
    const std::vector<Value> actual = run(program, feeds);
    for (std::size_t index = 0; index < expected.size(); ++index) {
      CHECK(difference(actual.at(index), expected[index], tolerance ? tolerance : row.expected.tolerance) == "");
    }
  }
}

}  // namespace tenon::testing
