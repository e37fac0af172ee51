// Holds a caller's inputs against a model's, and binds the symbols of their sizes.
#pragma once

#include <span>

#include "core/execute/executor.hpp"

namespace tenon {

/// Throws an Error that names an input of the wrong kind, element type, rank or size, or one that is missing.
/// Returns false if the feeds are valid but break an assumption of this variant.
bool match_feeds(const Compiled& compiled, std::span<const Value> inputs, std::span<std::int64_t> bindings);

}  // namespace tenon
