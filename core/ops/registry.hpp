// The operator definitions that a runtime knows.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ops/definition.hpp"

namespace tenon {

struct SparseForm;

/// The newest ONNX opset whose operators are defined.
inline constexpr std::int64_t latest_opset = 29;
/// The opset of a builder or a single call that names none. It never changes, so that old callers keep their meaning.
inline constexpr std::int64_t default_opset = 27;
/// The plugin with ONNX Runtime's contrib operators. Every runtime loads it, and it yields its names to other plugins.
inline constexpr std::string_view contrib_plugin = "ort-contrib";

class OpRegistry {
 public:
  /// Holds the built-in operators.
  OpRegistry();
  OpRegistry(const OpRegistry&) = delete;
  OpRegistry& operator=(const OpRegistry&) = delete;

  /// Starts the definition of a standard operator, which serves every opset from `since_version` up to
  /// the next definition of the same name.
  Define define(std::string name, std::string_view signature, std::int64_t since_version = 1);
  Define define_in(std::string domain, std::string name, std::string_view signature, std::int64_t since_version = 1);
  /// The caller has checked that it is no duplicate. Definitions never move.
  Definition& add(Definition definition);
  /// Gives a gradient to each built-in definition of this name that is not lowered.
  void set_gradient(std::string_view name, const Gradient& gradient);
  void add(SparseForm form);

  /// The newest definition that is not newer than `opset`. With 0, a standard operator is as `default_opset` has it, or
  /// else as it was first defined, and any other is the newest of all.
  const Definition* find(std::string_view domain, std::string_view name, std::int64_t opset = 0) const;
  const std::deque<Definition>& definitions() const { return definitions_; }
  /// The sparse forms that may get a typed node, in the order to try them: those of plugins come first.
  std::vector<const SparseForm*> sparse_forms(const Node& node) const;

 private:
  std::deque<Definition> definitions_;
  std::multimap<std::string, Definition*, std::less<>> by_name_;
  std::multimap<std::string, std::shared_ptr<const SparseForm>, std::less<>> sparse_forms_;
};

/// The families of built-in operators, each in the folder of its name.
void define_tensor_operators(OpRegistry& registry);
void define_math_operators(OpRegistry& registry);
void define_nn_operators(OpRegistry& registry);
void define_flow_operators(OpRegistry& registry);
void define_sparse_operators(OpRegistry& registry);

}  // namespace tenon
