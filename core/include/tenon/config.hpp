// How a runtime is set up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/detail/library.hpp"

namespace tenon {

/// The sizes that a named input dimension may take. Equal ends pin it.
struct TENON_API DimRange {
  std::int64_t low = 0;
  std::int64_t high = 0;

  /// From "SIZE" or "LOW..HIGH".
  static DimRange parse(std::string_view text);
};

enum class LogLevel : std::uint8_t { debug, info, warning, error, off };

/// Takes one line, with no newline. Any thread may call it, several at once, and it must not call Tenon.
using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

/// What one model may cost. The defaults are far above what models need. Past a limit, the error names it.
struct Limits {
  /// The axes of a tensor.
  std::size_t rank = 64;
  /// Subgraphs and function calls inside one another; 128 at most.
  std::size_t nesting = 64;
  /// A model's nodes, those of subgraphs too, once every function is inlined.
  std::size_t nodes = 5'000'000;
  /// The operations in the formula of one size. A larger one is not refused: its size is found at run time.
  std::size_t expression_size = 512;
  /// The bytes by which folding one node may grow the constants. A node past it is not refused: it runs in each call.
  std::size_t folded_bytes = std::size_t{16} << 20U;
  /// The bytes that a model's sparse tensors take together once they are dense.
  std::size_t densified_bytes = std::size_t{4} << 30U;
  /// The bytes that a runtime holds at once for runs and eager calls, on the host and on devices together.
  std::size_t memory_bytes = std::size_t{1} << 40U;
};

struct TENON_API Config {
  /// Each node goes to the first of these that supports it.
  std::vector<std::string> backends = {"cpu-onednn", "reference"};
  /// Those of `backends` that each run in a process of their own, so that a crash fails one call and not the app.
  std::vector<std::string> isolate;
  /// Operator plugins, by name or by path.
  std::vector<std::string> plugins;
  /// Folders that are searched for a plugin's name, before those of the install.
  std::vector<std::filesystem::path> plugin_path;
  /// 0 follows the affinity mask and the cgroup's quota.
  int threads = 0;
  /// What random operators draw from.
  std::uint64_t seed = 0;
  /// Runs treat subnormal numbers as zero, which some processors compute with much faster.
  bool flush_denormals = false;
  /// The least important messages that are logged.
  LogLevel log_level = LogLevel::warning;
  /// Pins or bounds input dimensions by name.
  std::map<std::string, DimRange> dims;

  /// Operator name to backend.
  std::map<std::string, std::string> op_placement;
  /// Node name, in which * stands for any text, to backend. It wins over `op_placement`; the longest
  /// pattern that matches wins over the others.
  std::map<std::string, std::string> node_placement;
  /// Each backend's settings. The core reads `optional` and `device`, and the backend reads the rest.
  std::map<std::string, std::map<std::string, std::string>> backend_settings;

  /// The core's passes by name, a backend's as BACKEND.NAME, or "all".
  std::vector<std::string> disabled_passes;
  /// How many sets of input sizes keep their plan.
  std::size_t plan_cache_size = 32;
  /// Where backends that compile keep what they compiled; empty for nowhere.
  std::filesystem::path compile_cache;
  /// Uses the weights where they lie in a model's files, in place of a private copy. Loads are faster and processes
  /// share the pages, but writing to such a file then changes the answers, and truncating it kills the process.
  bool map_model_files = false;
  Limits limits;

  /// Where an eager call runs if nothing else tells: "cpu", a backend, or one of its devices, as in "foo:1".
  std::string eager_device = "cpu";
  /// Eager calls end before they return, and so throw their own faults. For debugging.
  bool synchronous = false;
  /// An eager call waits while this many are queued, on the host or on its device.
  std::size_t calls_in_flight = 4096;

  /// Without one, messages go to standard error. What it throws is ignored.
  LogCallback log_callback;

  /// Reads a TOML file over the defaults. Paths in it are relative to the file.
  static Config from_file(const std::filesystem::path& file);
  /// The same for TOML in memory. Paths in it are relative to the folder, by default the current one.
  static Config from_text(std::string_view toml, const std::filesystem::path& folder = {});
  /// Overrides settings from the variables TENON_BACKENDS, _ISOLATE, _PLUGINS, _THREADS, _LOG and _SYNCHRONOUS.
  void apply_environment();
};

}  // namespace tenon
