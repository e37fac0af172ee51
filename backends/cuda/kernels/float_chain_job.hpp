// A chain whose values are all floats. Each thread takes a packet, and keeps the values in between in registers.
#pragma once

#include <cstdint>

#include "kernels/chain_job.hpp"
#include "kernels/packets.hpp"

namespace tenon::cuda {

struct FloatChainJob {
  static constexpr const char* name = "the element-wise kernel for floats";

  /// An instruction names an operand by its number. These numbers follow: the last instruction's result, and then the
  /// registers, which hold results that are needed for longer.
  static constexpr int latest = ChainJob::most_operands;
  static constexpr int first_register = latest + 1;
  static constexpr int register_count = 3;

  std::int64_t count;  ///< Of packets.
  std::int64_t element_count;
  int instruction_count;
  Target result;
  /// The third value of each says where its result is kept: `latest`, or also a register.
  Instruction instructions[ChainJob::most_instructions];
  PacketReader operands[ChainJob::most_operands];

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t first = position * packet_size;
    const int length = packet_length(first, element_count);
    Packet last{};
    Packet registers[register_count]{};
    const auto value_of = [&](int number) {
      if (number <= latest) {
        return number == latest ? last : operands[number].packet(first, length);
      }
      Packet held = registers[0];
      for (int index = 1; index < register_count; ++index) {
        if (number == first_register + index) {
          held = registers[index];
        }
      }
      return held;
    };
    for (int index = 0; index < instruction_count; ++index) {
      const Instruction& step = instructions[index];
      const Packet x = value_of(step.values[0]);
      last = evaluate(step, x, step.values[1] == step.values[0] ? x : value_of(step.values[1]));
      if (step.result_type != DType::float32) {
        last = mapped(last, [&](float value) { return rounded_float(step.result_type, value); });
      }
      for (int kept = 0; kept < register_count; ++kept) {
        if (step.values[2] == first_register + kept) {
          registers[kept] = last;
        }
      }
    }
    store_packet(result, first, last, length);
  }

 private:
  template <Formula Chosen>
  TENON_HOST_DEVICE static Packet unrolled(const Instruction& step, Packet x, Packet y) {
    for (int index = 0; index < packet_size; ++index) {
      x.elements[index] = float_formula(Chosen, x.elements[index], y.elements[index], step.alpha, step.beta);
    }
    return x;
  }

  /// The commonest formulas are chosen once for the packet. The others share one copy of their code.
  TENON_HOST_DEVICE static Packet evaluate(const Instruction& step, Packet x, Packet y) {
    switch (step.formula) {
      case Formula::cast: return x;
      case Formula::add: return unrolled<Formula::add>(step, x, y);
      case Formula::subtract: return unrolled<Formula::subtract>(step, x, y);
      case Formula::multiply: return unrolled<Formula::multiply>(step, x, y);
      case Formula::minimum: return unrolled<Formula::minimum>(step, x, y);
      case Formula::maximum: return unrolled<Formula::maximum>(step, x, y);
      case Formula::relu: return unrolled<Formula::relu>(step, x, y);
      case Formula::sigmoid: return unrolled<Formula::sigmoid>(step, x, y);
      default: break;
    }
    TENON_DO_NOT_UNROLL
    for (int index = 0; index < packet_size; ++index) {
      x = shifted(x, float_formula(step.formula, x.elements[0], y.elements[0], step.alpha, step.beta));
      y = shifted(y, 0);
    }
    return x;
  }
};

}  // namespace tenon::cuda
