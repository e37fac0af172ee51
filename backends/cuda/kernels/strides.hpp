// Describes how operands lie in memory, for the jobs that `prepare` builds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/indexer.hpp"
#include "tenon/kit/call.hpp"
#include "tenon/kit/views.hpp"

namespace tenon::cuda {

using Integers = std::vector<std::int64_t>;

/// A whole tensor that is dense, or in the layout `channels_last`.
kit::StridedView view_of(kit::Sizes shape, const tenon_layout* layout = nullptr);

/// Leaves out the offset. Declines a view that has too many axes even when they are merged.
Indexer indexer_of(const kit::StridedView& view);

/// The axes of a tensor in the order in which the layout stores them, outermost first.
Integers storage_order(std::size_t rank, const tenon_layout* layout);

/// Takes an input in the layout in which it arrives, and so spares its conversion.
kit::StridedView take_as_it_arrives(const kit::Preparation& node, std::size_t input);

}  // namespace tenon::cuda
