// What the tests of sparse arrays share.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "tenon/arithmetic.hpp"
#include "tenon/eager.hpp"
#include "tenon/monitor.hpp"
#include "tenon/sparse.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

inline constexpr StorageKind dense = StorageKind::dense;
inline constexpr StorageKind csr = StorageKind::csr;
inline constexpr StorageKind row_sparse = StorageKind::row_sparse;

struct OnHost {
  explicit OnHost(Config config = config_for()) : runtime(std::move(config)) {}

  Array array(std::string_view text, StorageKind storage = dense) const {
    return to_storage(Array(tensor(text), host), storage);
  }

  Runtime runtime;
  Device host{runtime, "cpu"};
};

inline std::string mismatch(const Array& array, std::string_view expected) {
  return difference(array.read(), tensor(expected));
}

/// The operators of the steps that `action` runs.
template <typename Action>
std::vector<std::string> steps_of(const Action& action) {
  std::vector<std::string> steps;
  {
    const Monitor monitor([&](const NodeEvent& event) { steps.push_back(event.op); });
    action();
  }
  return steps;
}

template <typename Action>
std::string standard_error_of(const Action& action) {
  const ScratchFolder folder;
  const std::filesystem::path file = folder.write("log", "");
  const int usual = dup(STDERR_FILENO);
  const int log = open(file.c_str(), O_WRONLY);
  dup2(log, STDERR_FILENO);
  const std::string error = error_of(action);
  dup2(usual, STDERR_FILENO);
  close(log);
  close(usual);
  CHECK_EQ(error, no_error);
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

inline Config with_warnings(Config config = config_for()) {
  config.log_level = LogLevel::warning;
  return config;
}

}  // namespace tenon::testing
