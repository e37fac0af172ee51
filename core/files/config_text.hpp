// Settings written as text, which read the same in a flag, a variable and a config file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/config.hpp"

namespace tenon {

inline constexpr std::int64_t most_threads = 4096;

std::string lower_case(std::string_view text);

/// The names in "a, b". Throws if one is empty.
std::vector<std::string> parse_names(std::string_view text);
std::int64_t parse_integer(std::string_view text, std::int64_t low, std::int64_t high);
LogLevel parse_log_level(std::string_view text);
/// The text of a config file, whose paths are relative to the folder.
Config parse_config(std::string_view toml, const std::filesystem::path& folder);

}  // namespace tenon
