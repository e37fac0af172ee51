// Describes how operands lie in memory, for the jobs that `prepare` builds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/indexer.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cuda {

using Integers = std::vector<std::int64_t>;

/// Elements of a tensor, seen as an array of some shape. Strides and the offset count elements.
struct View {
  Integers shape;
  Integers strides;
  std::int64_t offset = 0;

  /// A whole tensor that is dense, or in the layout `channels_last`.
  static View of(kit::Sizes shape, const tenon_layout* layout = nullptr);

  /// Axis i of the result is axis `order[i]` of this view.
  View permuted(kit::Sizes order) const;
  /// Repeated as NumPy would repeat it.
  View broadcast(kit::Sizes wider) const;
  /// The axes from `begin` up to `end`.
  View axes(std::size_t begin, std::size_t end) const;
  /// Leaves out the offset. Declines a view that has too many axes even when they are merged.
  Indexer indexer() const;
};

/// The axes of a tensor in the order in which the layout stores them, outermost first.
Integers storage_order(std::size_t rank, const tenon_layout* layout);

/// Takes an input in the layout in which it arrives, and so spares its conversion.
View take_as_it_arrives(const kit::Preparation& node, std::size_t input);

}  // namespace tenon::cuda
