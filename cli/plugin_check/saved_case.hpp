// A failing case as files that `tenon run` and `tenon verify` take.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "cli/feeds.hpp"
#include "cli/plugin_check/isolation.hpp"
#include "core/ops/registry.hpp"

namespace tenon::cli {

/// Empty if ONNX cannot express the graph.
std::string model_file_of(const Graph& graph, const OpRegistry& registry);
/// input_N.pb for each input, and output_N.pb for each expected output.
CaseFiles value_files_of(const Graph& graph, const Feed& feed, std::span<const Value> expected);
bool has_expected_outputs(const CaseFiles& files);

/// Writes each case into a new folder of its own.
class CaseFolders {
 public:
  /// With no parent, one is made among the system's temporary files when the first case comes.
  explicit CaseFolders(std::filesystem::path parent) : parent_(std::move(parent)) {}

  std::filesystem::path save(std::string_view check, const CaseFiles& files);

 private:
  std::filesystem::path parent_;
};

}  // namespace tenon::cli
