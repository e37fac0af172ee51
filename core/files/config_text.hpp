// Settings written as text, which read the same in a flag, a variable and a config file.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/config.hpp"

namespace tenon {

inline constexpr std::int64_t most_threads = 4096;
/// By the value of LogLevel.
inline constexpr std::array<std::string_view, 5> log_level_names{"debug", "info", "warning", "error", "off"};

std::string lower_case(std::string_view text);

/// The names in "a, b". Throws if one is empty.
std::vector<std::string> parse_names(std::string_view text);
std::int64_t parse_integer(std::string_view text, std::int64_t low, std::int64_t high);
LogLevel parse_log_level(std::string_view text);
/// The text of a config file, whose paths are relative to the folder.
Config parse_config(std::string_view toml, const std::filesystem::path& folder);

}  // namespace tenon
