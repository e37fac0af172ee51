// Finds the leaves of small trees for many samples at once, one in each lane of a vector.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/classical/forest_layout.hpp"

namespace tenon::cpu {

/// A sweep visits every branch of a tree, parents first, and moves on the samples that are at it. That is more
/// comparisons than walking takes, but no lane ever loads from an address of its own.
class ForestSweep {
 public:
  /// The samples that go through a tree together.
  static constexpr std::int64_t tile = 64;

  struct Branch {
    std::uint32_t node;
    std::uint32_t children;
    std::uint32_t column;
    float bound;
  };

  /// None if the trees are so large that walking them is faster, or if they test sets.
  static std::optional<ForestSweep> of(const ForestLayout<float>& forest);

  std::int64_t column_count() const { return std::ssize(columns_); }
  /// Writes the scaled features that the trees test as [column_count, tile], for at most a tile of samples.
  void gather(const float* samples, std::int64_t count, std::int64_t features, float* columns) const;
  /// Writes a tile of nodes.
  void find_leaves(std::int64_t tree, const float* columns, std::uint32_t* leaves) const;

 private:
  struct Column {
    std::uint32_t feature;
    float scale;

    auto operator<=>(const Column&) const = default;
  };

  std::vector<Column> columns_;
  std::vector<Branch> branches_;
  /// Each tree's branches run up to the start of the next one's.
  std::vector<std::size_t> starts_{0};
};

}  // namespace tenon::cpu
