// Where plugins are found. Nothing is looked for in the working directory.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "tenon/config.hpp"

namespace tenon {

/// Whether the text is made of letters, digits, - and _.
bool is_plugin_name(std::string_view text);

/// libtenon_NAME.so
std::string plugin_file_name(std::string_view name);

/// The files that a name can stand for: libtenon_NAME.so in the config's `plugin_path`, then along
/// TENON_PLUGIN_PATH, then in the install. Each name once, sorted.
std::map<std::string, std::filesystem::path> installed_plugins(const Config& config);

/// The absolute path for a name, or for a path: text that holds a / or ends with .so. Throws an Error
/// that lists the folders searched and the nearest name.
std::filesystem::path find_plugin(std::string_view name_or_file, const Config& config);

/// The program in which isolated backends run. It lies among the install's plugins, or else along the search path.
std::filesystem::path find_worker_program(const Config& config);

}  // namespace tenon
