// Tests that run a model, one to a row.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "tenon/program.hpp"
#include "tests/support/onnx_text.hpp"
#include "tests/support/tensors.hpp"

namespace tenon::testing {

/// These backends, on two threads, with no warnings.
Config config_for(std::vector<std::string> backends = {"reference"});

/// From a whole model's text.
Program load(const std::string& text, const Config& config = config_for(), std::int64_t opset = newest_opset);
/// Inputs and outputs are by position, and the last inputs may be left to their defaults.
std::vector<Value> run(const Program& program, std::vector<Value> inputs);

/// Bare nodes run three ways: with fixed sizes, with unknown sizes, and with constant inputs.
struct RunCase {
  std::string model;                 ///< A whole model, or bare nodes.
  std::vector<const char*> inputs;   ///< As `value` reads them.
  std::vector<const char*> outputs;  ///< Likewise.
  std::int64_t opset = newest_opset;
  std::optional<Tolerance> tolerance;
};

/// A model that must be refused, as it loads or as it runs.
struct RefusalCase {
  std::string model;
  std::vector<const char*> inputs;
  std::string message;  ///< A part of it. For bare nodes, it is the same in each of the three ways.
  std::int64_t opset = newest_opset;
};

void check_runs(std::initializer_list<RunCase> cases, const Config& config = config_for());
void check_refusals(std::initializer_list<RefusalCase> cases, const Config& config = config_for());

}  // namespace tenon::testing
