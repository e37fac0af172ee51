// The options that every command shares, and the Config that they amount to.
#pragma once

#include <vector>

#include "cli/command.hpp"
#include "tenon/config.hpp"

namespace tenon::cli {

/// The command's own options, then the common ones.
std::vector<Option> with_common_options(std::vector<Option> own);
/// The same, after a positional MODEL.
std::vector<Option> with_model_options(std::vector<Option> own);

Option json_option();

/// The flags, over the environment, over the config file.
Config config_from(const Arguments& arguments);

}  // namespace tenon::cli
