// What the names in a file refer to, inside subgraphs and function bodies.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/onnx/message.hpp"
#include "core/onnx/resolver.hpp"

namespace tenon::onnx {

/// A graph that is being built. An inlined function adds to its caller's.
class Frame {
 public:
  /// `outer` holds the node whose subgraph this is.
  explicit Frame(Frame* outer = nullptr) : outer_(outer) {}

  Graph& graph() { return graph_; }

  /// What stands here for a value of `owner`, which is this frame or one around it. Each frame on the
  /// way captures the value.
  ValueId reach(const Frame& owner, ValueId value);
  /// The values of the outer frame that were captured so far, and what stands for each.
  const std::map<ValueId, ValueId>& captures() const { return captures_; }

  /// The name, with a number after it if a value of the graph already has it.
  std::string unused_name(const std::string& name);

 private:
  Graph graph_;
  Frame* outer_;
  std::map<ValueId, ValueId> captures_;
  /// The names of the first `counted_` values, each with how often it was asked for again.
  std::unordered_map<std::string, std::size_t> names_;
  std::size_t counted_ = 0;
};

class Scope;

/// An attribute, and the scope in which it was written.
struct BoundAttribute {
  const onnx_AttributeProto* proto = nullptr;
  const Scope* scope = nullptr;
};

using BoundAttributes = std::map<std::string_view, BoundAttribute>;

/// What a function's body, or the main graph, shares with the subgraphs in it.
struct Body {
  const Opsets* opsets = nullptr;
  /// The call's attributes, over the function's defaults.
  BoundAttributes arguments;
  /// What the names of its nodes and values start with; empty for the main graph.
  std::string prefix;
};

/// The names of one graph or one call.
class Scope {
 public:
  /// `outer` is the scope around a subgraph. A function sees no names but its own.
  Scope(Frame& frame, const Body& body, const Scope* outer = nullptr) : frame_(frame), body_(body), outer_(outer) {}

  Frame& frame() const { return frame_; }
  Graph& graph() const { return frame_.graph(); }
  const Body& body() const { return body_; }

  /// Adds a value of this name. Throws if the scope has one.
  ValueId declare(std::string_view name);
  /// Makes the name stand for a value of the frame, or for an omitted operand.
  void bind(std::string_view name, ValueId value);

  std::optional<ValueId> find_here(std::string_view name) const;
  /// Looks in the scopes around as well, and captures what it finds there.
  std::optional<ValueId> find(std::string_view name) const;

  /// A node's attributes, with references to the function's replaced. One that has no value is left out.
  BoundAttributes attributes_of(const onnx_NodeProto* node) const;

 private:
  Frame& frame_;
  const Body& body_;
  const Scope* outer_;
  std::unordered_map<std::string_view, ValueId> values_;
};

}  // namespace tenon::onnx
