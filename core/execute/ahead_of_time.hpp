// Filling the compile cache, with no device.
#pragma once

#include <cstddef>
#include <span>

#include "core/execute/platform.hpp"
#include "tenon/program.hpp"

namespace tenon {

/// Its programs can be given to `compile_ahead`, and cannot run.
Runtime compiling_runtime(Config config, Platform::Isolator isolator = nullptr);

struct CompileSummary {
  /// All that the program's runtime has compiled so far.
  std::size_t blobs = 0;
  /// False if sizes further on depend on data, so that the nodes there were not reached.
  bool covers_whole_model = true;
};

/// Prepares every kernel for the sizes of these inputs, which are by position.
CompileSummary compile_ahead(const Program& program, std::span<const Value> inputs);

}  // namespace tenon
