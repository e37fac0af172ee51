// Seeded random inputs that a model is likely to accept.
#pragma once

#include <filesystem>

#include "cli/feeds.hpp"

namespace tenon::cli {

/// Feeds every input that has no default, and says on standard error which sizes it had to choose.
Feed random_feed(const std::filesystem::path& model, const Config& config, const Program& program);

}  // namespace tenon::cli
