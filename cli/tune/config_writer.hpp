// Writes a Config as the file that Config::from_file reads.
#pragma once

#include <filesystem>
#include <string>

#include "tenon/config.hpp"

namespace tenon::cli {

/// The backends, and every other setting that is not the default. A path inside the file's folder is made relative, so
/// that the folder can move.
std::string config_as_toml(const Config& config, const std::filesystem::path& folder);

}  // namespace tenon::cli
