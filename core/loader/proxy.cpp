#include "core/loader/proxy.hpp"

#include <algorithm>

#include "core/files/config_text.hpp"
#include "core/graph/suggestion.hpp"
#include "core/loader/backend_start.hpp"
#include "core/loader/search_path.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Empty if there is none.
std::filesystem::path existing_file(std::string_view name_or_file, const Config& config) {
  try {
    std::error_code missing;
    return std::filesystem::canonical(find_plugin(name_or_file, config), missing);
  } catch (const Error&) {
    return {};
  }
}

bool names_file(std::string_view name, std::string_view file) {
  return lower_case(std::filesystem::path(file).filename().string()) == lower_case(plugin_file_name(name));
}

bool are_one_plugin(std::string_view left, std::string_view right, const Config& config) {
  if (left == right || (is_plugin_name(left) && lower_case(left) == lower_case(right)) || names_file(left, right) ||
      names_file(right, left)) {
    return true;
  }
  std::error_code missing;
  return std::filesystem::equivalent(existing_file(left, config), existing_file(right, config), missing);
}

}  // namespace

bool is_isolated(std::string_view name_or_file, const Config& config) {
  return std::ranges::any_of(config.isolate,
                             [&](const std::string& entry) { return are_one_plugin(entry, name_or_file, config); });
}

void check_isolated_names(const Config& config) {
  for (const std::string& entry : config.isolate) {
    const auto is_meant = [&](const std::string& listed) { return are_one_plugin(entry, listed, config); };
    // An installed backend need not be listed, since a flag can override the list.
    if (std::ranges::none_of(config.backends, is_meant) && existing_file(entry, config).empty() &&
        !BackendSettings(entry, config).is_optional()) {
      invalid("isolate names \"{}\", which is not among the listed backends{}", entry,
              suggestion(entry, config.backends));
    }
  }
}

}  // namespace tenon
