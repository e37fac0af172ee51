// Writes a call on sparse arrays as dense calls on their components, by the operator's sparse forms.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/eager/call.hpp"
#include "core/ops/sparse/form.hpp"

namespace tenon {

/// All that decides how a call is lowered. It holds no array, so a runtime can keep it.
struct SparseCall {
  /// An omitted input has no element type.
  struct Input {
    DType dtype = DType::none;
    StorageKind storage = StorageKind::dense;
    Integers shape;
    ConstantPtr elements;  ///< Only where the rule reads them.

    bool operator==(const Input& other) const;
  };

  const Definition* definition = nullptr;
  const Backend* place = nullptr;
  std::int64_t opset = 0;
  std::size_t output_count = 0;
  std::vector<Input> inputs;
  Attributes attributes;

  bool operator==(const SparseCall&) const = default;
};

struct Lowering {
  /// Its nodes are the dense calls. The numbers of stored values are symbols, so it serves every pattern.
  Graph graph;
  std::vector<Components> inputs;
  std::vector<Components> outputs;
  std::vector<Integers> output_shapes;
  std::vector<const SparseForm*> forms;
};

/// Null if no form but the rejected ones takes the call. Throws if the call is wrong.
std::shared_ptr<const Lowering> lower(const SparseCall& call, const Session& session,
                                      std::span<const SparseForm* const> rejected);

}  // namespace tenon
