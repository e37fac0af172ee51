// A recurrent layer with its weights packed, and the steps that run it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/scratch.hpp"
#include "gemm/weights.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cpu::recurrent {

enum Input : std::uint8_t { sequence, weight, recurrence, bias, lengths, first_hidden, first_cell, peepholes };
/// DynamicQuantizeLSTM has these as well. The zero points follow each.
enum ScaleInput : std::uint8_t { weight_scale = 8, recurrence_scale = 10 };
enum Output : std::uint8_t { all_hidden, last_hidden, last_cell };
enum class CellKind : std::uint8_t { plain, lstm, gru_linear_before_reset, gru_after_reset };

constexpr std::size_t gru_candidate = 2;

struct Direction {
  bool is_reverse;
  std::shared_ptr<const Weights> input_weights;
  std::vector<std::shared_ptr<const Weights>> gate_weights;
  std::vector<float> bias;            ///< Of the input and of the recurrence together.
  std::vector<float> candidate_bias;  ///< The part that a GRU may apply its reset gate to.
};

struct Layer {
  CellKind kind;
  bool is_quantized;
  std::int64_t features;
  std::int64_t units;
  std::int64_t gate_columns;
  std::vector<Direction> directions;
};

/// Packs fed weights for one call, into scratch memory.
using FedDirections = std::function<std::vector<Direction>(const kit::Call&)>;

/// `scratch` holds what `fed` needs. With no `fed`, the layer's own directions run.
std::unique_ptr<kit::Prepared> prepare_layer(const kit::Preparation& node, const Layer& layer, ScratchPlan scratch = {},
                                             FedDirections fed = nullptr);

}  // namespace tenon::cpu::recurrent
