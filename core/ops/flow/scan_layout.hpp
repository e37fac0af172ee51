// Which operands of a Scan are which, and how each is walked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

struct ScanLayout {
  struct Walk {
    std::int64_t axis = 0;  ///< May be negative. It does not count the batch axis.
    bool is_reversed = false;
  };

  /// The form before opset 9: the first input holds lengths, and every other operand has a batch axis.
  bool is_batched = false;
  std::size_t state_count = 0;
  std::vector<Walk> inputs;
  std::vector<Walk> outputs;

  /// For a node with its body. Throws if the attributes do not fit the operands.
  explicit ScanLayout(const Node& node);

  /// The position of the first state among the node's inputs.
  std::size_t first_state() const { return is_batched ? 1 : 0; }
};

}  // namespace tenon
