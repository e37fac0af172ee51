#include "cli/plugin_check/saved_case.hpp"

#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/onnx/export.hpp"
#include "core/onnx/value_files.hpp"
#include "core/os/file_writer.hpp"

namespace tenon::cli {
namespace {

/// As in "region-Conv-Relu".
std::string folder_name_for(std::string_view check) {
  std::string name;
  for (const char letter : check) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      name += letter;
    } else if (letter != '\'' && !name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  return name.empty() ? "case" : name;
}

std::filesystem::path new_temporary_folder() {
  std::string path = (std::filesystem::temp_directory_path() / "tenon-check-XXXXXX").string();
  if (mkdtemp(path.data()) == nullptr) {
    failed("{}: {}", path, std::generic_category().message(errno));
  }
  return path;
}

}  // namespace

std::string model_file_of(const Graph& graph, const OpRegistry& registry) {
  try {
    return export_onnx(graph, registry, {}).bytes;
  } catch (const Error&) {
    return {};
  }
}

CaseFiles value_files_of(const Graph& graph, const Feed& feed, std::span<const Value> expected) {
  CaseFiles files;
  const auto add = [&](std::string_view side, std::span<const ValueId> ids, std::span<const Value> values) {
    for (std::size_t position = 0; position < values.size(); ++position) {
      if (values[position].is_tensor()) {
        files[fmt::format("{}_{}.pb", side, position)] =
            encode_pb(graph.values[ids[position]].name, values[position], ValueMessage::tensor);
      }
    }
  };
  add("input", graph.inputs, feed);
  add("output", graph.outputs, expected);
  return files;
}

bool has_expected_outputs(const CaseFiles& files) { return files.contains("output_0.pb"); }

std::filesystem::path CaseFolders::save(std::string_view check, const CaseFiles& files) {
  if (parent_.empty()) {
    parent_ = new_temporary_folder();
  }
  std::filesystem::create_directories(parent_);
  const std::string name = folder_name_for(check);
  std::filesystem::path folder = parent_ / name;
  for (int copy = 2; !std::filesystem::create_directory(folder); ++copy) {
    folder = parent_ / fmt::format("{}-{}", name, copy);
  }
  for (const auto& [file, contents] : files) {
    write_file(folder / file, {contents});
  }
  return folder;
}

}  // namespace tenon::cli
