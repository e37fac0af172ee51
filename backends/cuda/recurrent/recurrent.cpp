// RNN, GRU and LSTM. One product covers the inputs of all steps, and each step is then a product and a cell.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/scratch_parts.hpp"
#include "kernels/strides.hpp"
#include "matmul/product.hpp"
#include "recurrent/cell_job.hpp"

namespace tenon::cuda {
namespace {
namespace recurrent {

enum Input : std::uint8_t { sequence, weight, recurrence, bias, lengths, first_hidden, first_cell, peepholes };

CellJob::Kind kind_of(kit::Node node) {
  using enum CellJob::Kind;
  if (node.is("LSTM")) {
    return node.flag("input_forget") ? coupled_lstm : lstm;
  }
  if (node.is("GRU")) {
    return node.flag("linear_before_reset") ? gru_linear_before_reset : gru;
  }
  return plain;
}

CellJob cell_of(kit::Node node) {
  const kit::RecurrentRows rows(node);
  const std::int64_t units = node.integer("hidden_size");
  return {.count = rows.directions * rows.batch * units,
          .kind = kind_of(node),
          .rows = rows,
          .batch = Divisor(rows.batch),
          .units = Divisor(units),
          .gates = node.input(weight).size(1) / units,
          .is_reversed = node.text("direction") == "reverse",
          .clip = node.has("clip") ? node.real("clip") : INFINITY,
          .functions = {kit::gate_functions(node, 0), kit::gate_functions(node, 1)}};
}

/// The hidden states of each direction times the recurrence of some gates, into those gates' columns.
Matmul recurrence_matmul(const CellJob& cell, std::int64_t first_gate, std::int64_t gate_count) {
  const std::int64_t units = cell.units.size();
  const std::int64_t width = cell.gates * units;
  const std::int64_t batch = cell.rows.batch;
  return {.a = {units, gate_count * units, width * units, true},
          .b = {units, batch, batch * units},
          .d = {gate_count * units, batch, batch * width, false, width},
          .batch_count = cell.rows.directions,
          .launches = {{first_gate * units * units, 0, first_gate * units}}};
}

class Layer final : public kit::Prepared {
 public:
  explicit Layer(const kit::Preparation& node)
      : cell_(cell_of(node)), is_narrow_(node.input(sequence).dtype() != DType::float32) {
    const Precision precision = Backend::of(node.backend()).precision;
    const std::int64_t features = node.input(sequence).size(2);
    const std::int64_t tokens = cell_.rows.steps * cell_.rows.batch;
    const std::int64_t width = cell_.rows.directions * node.input(weight).size(1);
    if (tokens > 0) {
      // TF32 holds every float of 16 bits.
      inputs_.emplace(node, describe_matmul(Integers{tokens, features}, Integers{width, features}, false, true),
                      DType::float32, is_narrow_ ? Precision::tf32 : precision);
      const bool resets_first = cell_.kind == CellJob::Kind::gru;
      gates_.emplace(node, recurrence_matmul(cell_, 0, resets_first ? 2 : cell_.gates), DType::float32, precision);
      if (resets_first) {
        candidate_.emplace(node, recurrence_matmul(cell_, 2, 1), DType::float32, precision);
      }
    }
    ScratchParts scratch;
    for (const Input input : {sequence, weight, recurrence}) {
      widened_[input] = scratch.add<float>(is_narrow_ ? node.input(input).count() : 0);
    }
    from_input_ = scratch.add<float>(tokens * width);
    from_hidden_ = scratch.add<float>(cell_.count * cell_.gates);
    hidden_ = scratch.add<float>(cell_.count);
    reset_hidden_ = scratch.add<float>(cell_.count);
    cell_state_ = scratch.add<float>(cell_.count);
    const auto need = [](const std::optional<Product>& product) { return product ? product->workspace_bytes() : 0; };
    workspace_ = scratch.add(static_cast<std::int64_t>(std::max({need(inputs_), need(gates_), need(candidate_)})));
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    CellJob cell = with_memory(call);
    const auto launch = [&](CellJob::Phase phase) {
      cell.phase = phase;
      launch_each(call, cell);
    };
    const auto multiply = [&](const Product& product, const float* left, const float* right, float* result) {
      product.run(call, {reinterpret_cast<const std::byte*>(left), reinterpret_cast<const std::byte*>(right),
                         reinterpret_cast<std::byte*>(result), workspace_.in(call)});
    };
    launch(CellJob::Phase::start);
    if (!inputs_) {
      return;
    }
    multiply(*inputs_, as_floats(call, sequence), as_floats(call, weight), from_input_.in(call));
    const float* const recurrences = as_floats(call, recurrence);
    for (; cell.turn < cell.rows.steps; ++cell.turn) {
      multiply(*gates_, cell.hidden, recurrences, from_hidden_.in(call));
      if (candidate_) {
        launch(CellJob::Phase::reset);
        multiply(*candidate_, cell.reset_hidden, recurrences, from_hidden_.in(call));
      }
      launch(CellJob::Phase::advance);
    }
  }

 private:
  const float* as_floats(const kit::Call& call, Input input) const {
    if (!is_narrow_) {
      return address<float>(call.input(input));
    }
    launch_each(call, WidenJob{call.input(input).count(), source_of(call.input(input)), widened_[input].in(call)});
    return widened_[input].in(call);
  }

  CellJob with_memory(const kit::Call& call) const {
    CellJob cell = cell_;
    cell.bias = source_of(call.input(bias));
    cell.lengths = address<std::int32_t>(call.input(lengths));
    cell.first_hidden = source_of(call.input(first_hidden));
    cell.first_cell = source_of(call.input(first_cell));
    cell.peepholes = source_of(call.input(peepholes));
    cell.from_input = from_input_.in(call);
    cell.from_hidden = from_hidden_.in(call);
    cell.hidden = hidden_.in(call);
    cell.reset_hidden = reset_hidden_.in(call);
    cell.cell = cell_state_.in(call);
    cell.all_hidden = target_of(call.output(0));
    cell.last_hidden = target_of(call.output(1));
    cell.last_cell = target_of(call.output(2));
    cell.fault = fault_of(call);
    return cell;
  }

  CellJob cell_;
  bool is_narrow_;
  /// None for an empty sequence. Only a GRU that resets before its product has the last.
  std::optional<Product> inputs_;
  std::optional<Product> gates_;
  std::optional<Product> candidate_;
  std::array<ScratchPart<float>, recurrence + 1> widened_;
  ScratchPart<float> from_input_;
  ScratchPart<float> from_hidden_;
  ScratchPart<float> hidden_;
  ScratchPart<float> reset_hidden_;
  ScratchPart<float> cell_state_;
  ScratchPart<> workspace_;
};

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  if (node.input(weight).count() == 0) {
    kit::unsupported("the weight is empty");
  }
  if (Backend::of(node.backend()).is_ahead_of_time) {
    return planned_only();
  }
  return std::make_unique<Layer>(node);
}

}  // namespace recurrent
}  // namespace

void add_recurrent_kernels(kit::Registry& registry) {
  for (const char* op : {"GRU", "LSTM", "RNN"}) {
    registry.kernel(on_cuda(op), {.supports = require_floating, .prepare = recurrent::prepare});
  }
}

}  // namespace tenon::cuda
