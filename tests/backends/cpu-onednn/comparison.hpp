// Compares cpu-onednn with the reference backend on seeded data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/support/testing.hpp"

namespace tenon::testing {

struct Comparison {
  std::string nodes;
  /// In the order of first reading. "float[2, 3]" is drawn at random, "positive float[3]" likewise, "bell int8[3]" as
  /// trained weights lie, and "float[2] {1, 2}" is as written. Each is fed unless it starts with "const ".
  std::vector<std::string> operands;
  /// If set, the plan's steps by their `op`, less conversions. "reference:Relu" is one that must run there.
  std::optional<std::vector<std::string>> steps;
  /// Relative to the largest expected value.
  double tolerance = 2e-6;
  /// How many steps store their output in the quantized layout.
  int quantized_steps = 0;
};

/// Runs each case on every instruction set of this processor and on several thread counts, and then once with oneDNN's
/// kernels. A config whose `kernels` is "highway" or "onednn" gets only those runs. No step may fall to
/// `reference` unless the case says so.
void check_against_reference(const std::vector<Comparison>& cases,
                             Config config = config_for({"cpu-onednn", "reference"}));

/// This backend and `reference`. An empty `kernels` leaves that setting to `check_against_reference`.
Config cpu_config(const std::string& kernels, const std::string& precision = "float32");

/// What the plan says of each step that names its kernel, joined by "; ".
std::string planned_kernels(const Comparison& row, const Config& config);
/// Likewise the layout of each step's first output, less conversions.
std::string planned_layouts(const Comparison& row, const Config& config);

}  // namespace tenon::testing
