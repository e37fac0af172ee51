// Compares a file's type annotations with what inference found. They are hints, and change nothing.
#pragma once

#include <optional>
#include <string>

#include "core/infer/static_inferer.hpp"

namespace tenon {

/// One warning for all the annotations that inference contradicts, if there are any.
std::optional<std::string> stale_annotations(const TypedGraph& typed);

}  // namespace tenon
