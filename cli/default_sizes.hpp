// Sizes for the input dimensions that nobody has pinned.
#pragma once

#include <cstdint>
#include <vector>

#include "core/infer/static_inferer.hpp"

namespace tenon::cli {

inline constexpr std::int64_t default_batch = 1;
inline constexpr std::int64_t default_length = 32;

/// A size for each input symbol, by id: `default_batch` on the first of several axes and `default_length`
/// elsewhere, then moved to meet the model's conditions. If no nearby sizes meet them, running says why.
std::vector<std::int64_t> default_sizes(const TypedGraph& typed);

}  // namespace tenon::cli
