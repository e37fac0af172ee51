// How commands load a model.
#pragma once

#include <filesystem>

#include "tenon/program.hpp"

namespace tenon::cli {

/// Shows a progress bar while it loads, and whenever the program prepares a plan.
Program load_program(const std::filesystem::path& file, const Config& config);

}  // namespace tenon::cli
