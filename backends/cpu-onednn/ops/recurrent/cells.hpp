// The element-wise part of one step of a recurrent layer, for this processor.
#pragma once

#include <cstdint>

namespace tenon::cpu {

/// Some hidden units of one sequence.
struct Units {
  std::int64_t count;
  const float* gates;        ///< Before their activations, in ONNX's order.
  std::int64_t gate_stride;  ///< From one gate of a unit to its next.
  const float* hidden;
  float* next_hidden;
  float* extra;  ///< What it holds depends on the cell.
};

using Cell = void (*)(const Units&);

struct Cells {
  Cell plain;
  /// `extra` is the cell state, which is updated.
  Cell lstm;
  /// `extra` is the recurrent part of the candidate, to which the reset gate applies.
  Cell gru_linear_before_reset;
  /// Writes the hidden state times the reset gate to `extra`.
  Cell gru_reset;
  /// The candidate gate holds both of its parts.
  Cell gru_after_reset;
};

const Cells& cells();

}  // namespace tenon::cpu
