// The short way for a small call on the host: one pure kernel, run on the caller's thread with no task.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "core/eager/lane.hpp"
#include "core/plan/schedule.hpp"

namespace tenon {

class DirectCall {
 public:
  static constexpr std::size_t most_inputs = 6;
  static constexpr std::size_t most_outputs = 2;

  /// Null unless the plan is one such kernel on dense operands, which makes all of the graph's outputs.
  static std::unique_ptr<const DirectCall> of(const Schedule& schedule, Plan plan);

  /// Cells are by the graph's inputs and outputs. Returns false, having done nothing, if one is in a private layout,
  /// or holds bools that the user can write to. `may_overwrite` is that of the Dispatch.
  bool run(std::span<Cell* const> inputs, std::span<Cell* const> outputs, bool may_overwrite, HostLane& host) const;

  DirectCall(const Schedule& schedule, Plan plan);

 private:
  struct Operand {
    bool is_present = false;
    tenon_tensor description{};
    /// Among the graph's inputs or outputs; no_index if it needs no cell.
    std::size_t position = no_index;
    std::size_t bytes = 0;
  };

  /// Whether the output's cell can keep its memory, though inputs may be in it.
  bool may_write_into(std::size_t output, const Cell& target, std::span<Cell* const> inputs) const;

  const Schedule& schedule_;
  Plan plan_;
  const Step& step_;
  std::array<Operand, most_inputs + most_outputs> operands_;
  std::size_t cells_written_ = 0;
};

}  // namespace tenon
