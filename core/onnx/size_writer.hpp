// Writes folded size arithmetic as nodes again, which compute it from the shapes of a graph's inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon::onnx {

struct DimHash {
  std::size_t operator()(const Dim& size) const { return size.hash(); }
};

/// The sizes that can be read from the shapes of some values.
class SizeSources {
 public:
  struct Axis {
    ValueId value = no_value;
    std::int64_t axis = 0;
  };

  SizeSources(const Graph& graph, std::span<const ValueId> values);

  /// Null if no axis has exactly this size.
  const Axis* find(const Dim& size) const;
  /// Whether the size is an expression of them.
  bool determine(const Dim& size) const;

 private:
  std::unordered_map<Dim, Axis, DimHash> axes_;
};

/// Its nodes have the same form in every opset from 13 on.
class SizeWriter {
 public:
  /// Where the graph's types have a number for one of the sources' axes, no node is needed.
  SizeWriter(Graph& graph, const SizeSources& sources) : graph_(graph), sources_(sources) {}

  /// Makes a value whose contents the sources determine a constant, or appends nodes that compute it.
  void define(ValueId value);

 private:
  /// A number, or else an int64 list of one element.
  struct Size {
    std::int64_t number = 0;
    ValueId list = no_value;
  };

  Size compute(const Dim& size);
  Size read(const SizeSources::Axis& source);
  Size add_up(const Dim& size);
  Size combine(const std::string& op, Size left, Size right, Dim (*fold)(const Dim&, const Dim&));
  Size divide(const Dim& dividend, const Dim& divisor);
  Size choose_unless_one(Size left, Size right);

  ValueId list_of(Size size);
  ValueId constant(const Integers& numbers);
  ValueId add(std::string op, std::vector<ValueId> inputs, Attributes attributes = {});

  Graph& graph_;
  const SizeSources& sources_;
  std::unordered_map<Dim, Size, DimHash> computed_;
  std::unordered_map<ValueId, ValueId> shapes_;
};

}  // namespace tenon::onnx
