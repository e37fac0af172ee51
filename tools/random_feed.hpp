// Seeded random inputs that a model is likely to accept.
#pragma once

#include <filesystem>

#include "tools/feeds.hpp"

namespace tenon::tools {

/// Feeds every input that has no default, and says on standard error which sizes it had to choose.
Feed random_feed(const std::filesystem::path& model, const Config& config, const Program& program);

}  // namespace tenon::tools
