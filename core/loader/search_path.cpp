// Turns a plugin's name into its file.
#include "core/loader/search_path.hpp"

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "core/files/config_text.hpp"
#include "core/graph/suggestion.hpp"
#include "core/os/shared_library.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_prefix = "libtenon_";
constexpr std::string_view file_suffix = ".so";

std::vector<fs::path> search_path(const Config& config) {
  std::vector<fs::path> folders = config.plugin_path;
  const char* variable = secure_getenv("TENON_PLUGIN_PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    folders.emplace_back(folder);
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
  }
  folders.push_back(install_folder());
  // An empty entry, as in "$TENON_PLUGIN_PATH:/opt/plugins", would stand for the working directory.
  std::erase(folders, fs::path());
  return folders;
}

fs::path absolute_path(const fs::path& path) {
  std::error_code fault;
  fs::path whole = fs::absolute(path, fault);
  if (fault) {
    failed("cannot resolve the path {}: {}", path.string(), fault.message());
  }
  return whole;
}

}  // namespace

bool is_plugin_name(std::string_view text) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

std::string plugin_file_name(std::string_view name) { return fmt::format("{}{}{}", file_prefix, name, file_suffix); }

std::map<std::string, fs::path> installed_plugins(const Config& config) {
  std::map<std::string, fs::path> files;
  for (const fs::path& folder : search_path(config)) {
    std::error_code fault;
    for (fs::directory_iterator entry(folder, fault); !fault && entry != fs::directory_iterator();
         entry.increment(fault)) {
      const std::string stem = entry->path().stem().string();
      if (stem.starts_with(file_prefix) && entry->path().extension() == file_suffix) {
        files.try_emplace(stem.substr(file_prefix.size()), absolute_path(entry->path()));
      }
    }
  }
  return files;
}

fs::path find_plugin(std::string_view name_or_file, const Config& config) {
  if (name_or_file.find('/') != std::string_view::npos || name_or_file.ends_with(file_suffix)) {
    return absolute_path(name_or_file);
  }
  const std::string file = plugin_file_name(name_or_file);
  std::string searched;
  for (const fs::path& folder : search_path(config)) {
    if (std::error_code fault; fs::exists(fs::symlink_status(folder / file, fault))) {
      return absolute_path(folder / file);
    }
    searched += (searched.empty() ? "" : ", ") + folder.string();
  }
  std::vector<std::string> names;
  for (const auto& [name, path] : installed_plugins(config)) {
    if (lower_case(name) == lower_case(name_or_file)) {
      return path;
    }
    names.push_back(name);
  }
  if (name_or_file.find(',') != std::string_view::npos) {
    invalid("no plugin is named \"{}\"; give several as a list of names", name_or_file);
  }
  invalid("no plugin is named \"{}\": there is no {} in {}{}", name_or_file, file, searched,
          suggestion(name_or_file, names));
}

fs::path find_worker_program(const Config& config) {
  std::vector<fs::path> folders = search_path(config);
  folders.insert(folders.begin(), install_folder());
  for (const fs::path& folder : folders) {
    if (std::error_code fault; !folder.empty() && fs::exists(folder / worker_program, fault)) {
      return absolute_path(folder / worker_program);
    }
  }
  failed("isolating it takes the program {}, which is missing from {}", worker_program, install_folder().string());
}

}  // namespace tenon
