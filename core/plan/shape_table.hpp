// The shapes of some values, for evaluating again and again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// Each layer of a decoder has its own copies of the same few expressions, and the weights have pushed them all out of
/// the processor's caches by the next token. Here the shapes lie in one array, and equal sizes are evaluated once.
class ShapeTable {
 public:
  explicit ShapeTable(const Graph& graph) : graph_(graph), rows_(graph.values.size()) {}

  /// Does nothing for a value of unknown rank.
  void add(ValueId value);
  /// Comes before the symbols get other numbers.
  void forget_numbers() { numbers_.assign(sizes_.size(), std::nullopt); }
  /// Nothing if the value was not added.
  std::optional<Integers> evaluate(ValueId value, Bindings bindings);

 private:
  struct Row {
    std::size_t first = 0;
    std::optional<std::size_t> rank;
  };
  struct Hash {
    std::size_t operator()(const Dim& size) const { return size.hash(); }
  };

  const Graph& graph_;
  /// By value: its part of `axes_`, which index `sizes_` and `numbers_`.
  std::vector<Row> rows_;
  std::vector<std::size_t> axes_;
  std::vector<Dim> sizes_;
  std::vector<std::optional<std::int64_t>> numbers_;
  std::unordered_map<Dim, std::size_t, Hash> index_of_;
};

}  // namespace tenon
