// One time step of an RNN, a GRU or an LSTM, after cuBLASLt has made its products. Both directions go together.
#pragma once

#include <cstdint>

#include "kernels/divisor.hpp"
#include "kernels/fault.hpp"
#include "tenon/kit/recurrent.hpp"

namespace tenon::cuda {

/// The products are made in float32, since a sum that is rounded to 16 bits at each step drifts.
struct WidenJob {
  static constexpr const char* name = "the widening kernel";

  std::int64_t count;
  Source input;
  float* result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const { result[position] = input.as_float(position); }
};

/// A position is one unit of one sample in one direction, and its thread alone touches that unit's state.
struct CellJob {
  static constexpr const char* name = "the recurrent cell kernel";

  enum class Kind : std::uint8_t { plain, lstm, coupled_lstm, gru, gru_linear_before_reset };
  enum class Phase : std::uint8_t {
    start,
    /// A GRU's reset gate, whose result the product for the candidate reads.
    reset,
    advance
  };

  std::int64_t count;
  Kind kind;
  kit::RecurrentRows rows;
  Divisor batch;
  Divisor units;
  std::int64_t gates;
  bool is_reversed;
  float clip;
  kit::GateFunctions functions[2];

  Phase phase;
  std::int64_t turn;
  Source bias;
  const std::int32_t* lengths;
  Source first_hidden;
  Source first_cell;
  Source peepholes;
  const float* from_input;   ///< [input row, direction, gate, unit]
  const float* from_hidden;  ///< [direction, sample, gate, unit]
  /// These three are [direction, sample, unit].
  float* hidden;
  float* reset_hidden;
  float* cell;
  Target all_hidden;
  Target last_hidden;
  Target last_cell;
  Fault* fault;

  struct Unit {
    std::int64_t position;
    std::int64_t direction;
    std::int64_t sample;
    std::int64_t index;
    std::int64_t step;
  };

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [sequence, index] = units.split(position);
    const auto [direction, sample] = batch.split(sequence);
    const std::int64_t state = rows.state(direction, sample) * units.size() + index;
    std::int64_t length = lengths != nullptr ? lengths[sample] : rows.steps;
    if (length < 0 || length > rows.steps) {
      fault->raise(Fault::sequence_length, length, rows.steps);
      length = 0;
    }
    if (phase == Phase::start) {
      hidden[position] = read(first_hidden, state);
      cell[position] = read(first_cell, state);
      write(last_hidden, state, 0);
      write(last_cell, state, 0);
      return;
    }
    const bool goes_back = (is_reversed || direction == 1) && turn < length;
    const Unit unit{position, direction, sample, index, goes_back ? length - 1 - turn : turn};
    if (phase == Phase::reset) {
      reset_hidden[position] = activated(unit, 0, both(unit, 1)) * hidden[position];
      return;
    }
    float next = 0;
    if (turn < length) {
      next = advance(unit);
      hidden[position] = next;
    }
    write(all_hidden, rows.output(unit.step, direction, sample) * units.size() + index, next);
    if (turn + 1 == length) {
      write(last_hidden, state, next);
      write(last_cell, state, cell[position]);
    }
  }

  TENON_HOST_DEVICE float advance(const Unit& unit) const {
    const bool is_lstm = kind == Kind::lstm || kind == Kind::coupled_lstm;
    const float first_gate = activated(unit, 0, both(unit, 0) + peephole(unit, 0));
    if (kind == Kind::plain) {
      return first_gate;
    }
    if (is_lstm) {
      // The gates are stored as input, output, forget and candidate.
      const float retained =
          kind == Kind::lstm ? activated(unit, 0, both(unit, 2) + peephole(unit, 2)) : 1 - first_gate;
      cell[unit.position] = retained * cell[unit.position] + first_gate * activated(unit, 1, both(unit, 3));
      return activated(unit, 0, both(unit, 1) + peephole(unit, 1)) * functions[unit.direction][2](cell[unit.position]);
    }
    const float reset = kind == Kind::gru_linear_before_reset ? activated(unit, 0, both(unit, 1)) : 1;
    const float candidate = activated(unit, 1, of_input(unit, 2) + reset * of_hidden(unit, 2));
    return (1 - first_gate) * candidate + first_gate * hidden[unit.position];
  }

  /// What the input, and the hidden state, add to a gate, each with its own bias.
  TENON_HOST_DEVICE float of_input(const Unit& unit, int gate) const {
    return from_input[at(rows.input(unit.step, unit.sample) * rows.directions + unit.direction, gate, unit)] +
           read(bias, at(2 * unit.direction, gate, unit));
  }
  TENON_HOST_DEVICE float of_hidden(const Unit& unit, int gate) const {
    return from_hidden[at(unit.direction * rows.batch + unit.sample, gate, unit)] +
           read(bias, at(2 * unit.direction + 1, gate, unit));
  }
  TENON_HOST_DEVICE float both(const Unit& unit, int gate) const {
    return of_input(unit, gate) + of_hidden(unit, gate);
  }
  TENON_HOST_DEVICE std::int64_t at(std::int64_t row, int gate, const Unit& unit) const {
    return (row * gates + gate) * units.size() + unit.index;
  }

  TENON_HOST_DEVICE float peephole(const Unit& unit, int gate) const {
    return read(peepholes, (3 * unit.direction + gate) * units.size() + unit.index) * cell[unit.position];
  }
  TENON_HOST_DEVICE float activated(const Unit& unit, int function, float value) const {
    return functions[unit.direction][function](smaller(larger(value, -clip), clip));
  }

  TENON_HOST_DEVICE static float read(Source optional, std::int64_t index) {
    return optional.data != nullptr ? optional.as_float(index) : 0;
  }
  TENON_HOST_DEVICE static void write(Target optional, std::int64_t index, float value) {
    if (optional.data != nullptr) {
      optional.set_float(index, value);
    }
  }
};

}  // namespace tenon::cuda
