// Holds a model to the config's limits. Each check throws an Error that names the key to raise.
#pragma once

#include <cstddef>
#include <string_view>

#include "tenon/config.hpp"

namespace tenon {

/// However high `Limits::nesting` is set, it counts as this at most: each level takes room on the stack.
inline constexpr std::size_t deepest_nesting = 128;

/// "WHAT, past the limit of LIMIT", and how to raise it.
[[noreturn]] void refuse_past_limit(std::string_view what, std::string_view key, std::size_t limit);

void check_rank(std::size_t rank, const Limits& limits);
void check_nesting(std::size_t depth, const Limits& limits);
void check_node_count(std::size_t count, const Limits& limits);

}  // namespace tenon
