// The nearest known name to one that was misspelt.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tenon {

/// `; did you mean "NAME"?` for the nearest candidate, or nothing if none is near. Case is ignored.
std::string suggestion(std::string_view given, std::span<const std::string> candidates);

}  // namespace tenon
