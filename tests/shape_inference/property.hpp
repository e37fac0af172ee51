// Seeded property tests. This is the one door to rapidcheck, whose headers are slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace tenon::testing {

/// A number from `low` to `high`, which shrinks toward `low`. Only a property may call it.
std::int64_t draw(std::int64_t low, std::int64_t high);

/// Tries a property on this many draws, and fails the test with the smallest counterexample.
/// The property returns what is wrong, or nothing.
void check_property(int trials, const std::function<std::string()>& property);

}  // namespace tenon::testing
