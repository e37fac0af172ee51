// Builds a model around each case, and runs it on both backends.
#include "tests/backends/cpu-onednn/comparison.hpp"

#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/report/plan_report.hpp"
#include "tests/support/elements.hpp"

namespace tenon::testing {
namespace {

struct Model {
  std::string bytes;
  std::vector<Value> feeds;
};

bool take_word(std::string_view& text, std::string_view word) {
  const bool is_there = text.starts_with(word);
  text.remove_prefix(is_there ? word.size() : 0);
  return is_there;
}

/// Scaled products of two uniform draws: most are small, and a few come near the ends of int8.
Tensor bell_shaped(const Tensor& first, const Tensor& second) {
  for (std::int64_t index = 0; index < first.count(); ++index) {
    auto& weight = first.values<std::int8_t>()[index];
    const int other = second.values<std::int8_t>()[index];
    weight = static_cast<std::int8_t>(weight * other * other / (128 * 128));
  }
  return first;
}

Tensor draw(std::string_view text, std::uint64_t seed) {
  if (text.ends_with('}')) {
    return tensor(text);
  }
  if (take_word(text, "bell ")) {
    return bell_shaped(draw(text, seed), draw(text, seed + 1000));
  }
  const bool is_positive = take_word(text, "positive ");
  const Tensor form = tensor(std::string(text) + " {0}");
  const std::vector<std::int64_t> shape(form.shape().begin(), form.shape().end());
  if (form.dtype() == DType::int8 || form.dtype() == DType::uint8) {
    const double low = form.dtype() == DType::int8 ? -128 : 0;
    return random_tensor(form.dtype(), shape, seed, low, low + 255);
  }
  const double high = is_integer(form.dtype()) ? 1000 : 1;
  return random_tensor(form.dtype(), shape, seed, is_positive ? high / 4 : -high, high);
}

Model build(const Comparison& row) {
  Model model;
  std::vector<FreeValue> values;
  for (std::string_view operand : row.operands) {
    const bool is_constant = take_word(operand, "const ");
    const Tensor drawn = draw(operand, values.size() + 1);
    take_word(operand, "positive ");
    take_word(operand, "bell ");
    values.push_back({std::string(operand.substr(0, operand.find(" {"))), is_constant ? drawn : Tensor()});
    if (!is_constant) {
      model.feeds.emplace_back(drawn);
    }
  }
  model.bytes = model_around(row.nodes, values);
  return model;
}

/// Gives whether any step had a choice of kernels.
bool check_steps(const Comparison& row, const Program& program, const Model& model) {
  std::vector<std::string> steps;
  int quantized_steps = 0;
  bool has_choice = false;
  for (const StepReport& step : describe_plan(program, model.feeds).steps) {
    quantized_steps += !step.outputs.empty() && step.outputs.front().layout == "quantized" ? 1 : 0;
    has_choice = has_choice || !step.kernel.empty();
    if (step.op != "Convert" && step.backend != "core") {
      steps.push_back(step.backend == "reference" ? "reference:" + step.op : step.op);
      CHECK_MESSAGE((row.steps || step.backend != "reference"), step.reason);
    }
  }
  const auto joined = [](const std::vector<std::string>& names) {
    std::string text;
    for (const std::string& name : names) {
      text += name + " ";
    }
    return text;
  };
  if (row.steps) {
    CHECK(joined(steps) == joined(*row.steps));
  }
  CHECK(quantized_steps == row.quantized_steps);
  return has_choice;
}

Tolerance tolerance_for(const Comparison& row, const Tensor& expected) {
  double largest = 0;
  for (std::int64_t index = 0; index < expected.count(); ++index) {
    const double magnitude = std::abs(static_cast<double>(element(expected, index)));
    largest = std::isfinite(magnitude) ? std::max(largest, magnitude) : largest;
  }
  return {0, row.tolerance * largest};
}

/// Hides all instruction sets but one from Highway's dispatch, which the backend shares with this program.
class OnlyTarget {
 public:
  explicit OnlyTarget(std::int64_t target) { hwy::SetSupportedTargetsForTest(target); }
  OnlyTarget(const OnlyTarget&) = delete;
  OnlyTarget& operator=(const OnlyTarget&) = delete;
  ~OnlyTarget() { hwy::SetSupportedTargetsForTest(0); }
};

struct Setup {
  std::int64_t target;
  int threads;
  const char* kernels = "highway";
};

std::vector<Setup> setups() {
  std::vector<Setup> all;
  for (const std::int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE2, HWY_NEON, HWY_NEON_WITHOUT_AES}) {
    if ((hwy::SupportedTargets() & target) != 0) {
      const bool is_widest = all.empty();
      if (is_widest && !HWY_IS_SANITIZER) {
        all = {{target, 1}, {target, 2}};
      }
      // A sanitizer makes each setup slow, so there the widest target runs only with the uneven split.
      all.push_back({target, is_widest ? 5 : 2});
    }
  }
  if (all.empty()) {
    all.push_back({0, 2});
  }
  all.push_back({all.front().target, 3, "onednn"});
  return all;
}

std::vector<StepReport> planned_steps(const Comparison& row, const Config& config) {
  const Model model = build(row);
  return describe_plan(Runtime(config).load_bytes(model.bytes), model.feeds).steps;
}

}  // namespace

Config cpu_config(const std::string& kernels, const std::string& precision) {
  Config config = config_for({"cpu-onednn", "reference"});
  config.backend_settings["cpu-onednn"] = {{"kernels", kernels}, {"precision", precision}};
  return config;
}

std::string planned_kernels(const Comparison& row, const Config& config) {
  std::vector<std::string> kernels;
  for (const StepReport& step : planned_steps(row, config)) {
    if (!step.kernel.empty()) {
      kernels.push_back(step.kernel);
    }
  }
  return fmt::format("{}", fmt::join(kernels, "; "));
}

std::string planned_layouts(const Comparison& row, const Config& config) {
  std::vector<std::string> layouts;
  for (const StepReport& step : planned_steps(row, config)) {
    if (step.op != "Convert" && step.backend != "core") {
      layouts.push_back(step.outputs.front().layout);
    }
  }
  return fmt::format("{}", fmt::join(layouts, "; "));
}

void check_against_reference(const std::vector<Comparison>& cases, Config config) {
  std::string& kernels = config.backend_settings["cpu-onednn"]["kernels"];
  const std::string only_kernels = kernels;
  for (const Comparison& row : cases) {
    std::string operands;
    for (const std::string& operand : row.operands) {
      operands += operand + "; ";
    }
    INFO(row.nodes, " on ", operands);
    const Model model = build(row);
    const std::vector<Value> expected = run(Runtime(config_for()).load_bytes(model.bytes), model.feeds);
    bool has_choice = true;
    for (const Setup setup : setups()) {
      kernels = setup.kernels;
      if (only_kernels.empty() ? kernels == "onednn" && !has_choice : kernels != only_kernels) {
        continue;
      }
      INFO(kernels, " on ", std::string(hwy::TargetName(setup.target)), " with ", setup.threads, " threads");
      const OnlyTarget only(setup.target);
      config.threads = setup.threads;
      const Program program = Runtime(config).load_bytes(model.bytes);
      has_choice = check_steps(row, program, model);
      const std::vector<Value> actual = run(program, model.feeds);
      REQUIRE(actual.size() == expected.size());
      for (std::size_t index = 0; index < actual.size(); ++index) {
        CHECK(difference(actual[index], expected[index], tolerance_for(row, expected[index].tensor())) == "");
      }
    }
  }
}

}  // namespace tenon::testing
