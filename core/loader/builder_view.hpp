// The host's side of tenon_builder, for a plugin's decompositions and rewrites.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "core/loader/views.hpp"
#include "core/ops/builder.hpp"
#include "tenon/abi/definition.h"

namespace tenon {

/// Every tensor that the plugin passes must be a TensorView of the builder's graph.
class BuilderView : public tenon_builder {
 public:
  /// `old_values` are all that the replaced nodes make: the plugin may replace them, but not read them.
  BuilderView(Builder& builder, std::span<const ValueId> old_values);
  BuilderView(const BuilderView&) = delete;
  BuilderView& operator=(const BuilderView&) = delete;

  /// The value that takes the place of an old one, or no_value. Its type is the caller's to check.
  ValueId replacement(ValueId old_value) const;
  /// Whether a node could not be added only because a rank or a value is not known yet.
  bool could_not_tell() const { return could_not_tell_; }

 private:
  struct Slots;

  const tenon_tensor* view_of(ValueId value);
  ValueId readable(const tenon_tensor* tensor) const;

  Builder& builder_;
  std::map<ValueId, ValueId> replacements_;
  std::deque<TensorView> views_;
  bool could_not_tell_ = false;
};

}  // namespace tenon
