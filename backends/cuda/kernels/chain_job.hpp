// The job that runs a short program of element-wise operations, with the values in between kept by the thread.
#pragma once

#include <cstdint>

#include "kernels/fault.hpp"
#include "kernels/formulas.hpp"
#include "kernels/indexer.hpp"

namespace tenon::cuda {

/// Values are numbered: the operands from 0, and the results of instructions from `ChainJob::most_operands`.
struct Instruction {
  Formula formula;
  std::uint8_t values[3];
  DType operand_type;  ///< Of the first value.
  DType result_type;
  float alpha;
  float beta;
};

/// What the type would keep of the number, so that a chain computes exactly what its members would one by one.
TENON_HOST_DEVICE inline Number rounded_to(DType dtype, Number number) {
  switch (dtype) {
    case DType::float16: return {.real = widened(to_float16(number.real))};
    case DType::bfloat16: return {.real = widened(to_bfloat16(number.real))};
    case DType::int8: return {.whole = static_cast<std::int8_t>(number.whole)};
    case DType::uint8: return {.whole = static_cast<std::uint8_t>(number.whole)};
    case DType::int16: return {.whole = static_cast<std::int16_t>(number.whole)};
    case DType::uint16: return {.whole = static_cast<std::uint16_t>(number.whole)};
    case DType::int32: return {.whole = static_cast<std::int32_t>(number.whole)};
    case DType::uint32: return {.whole = static_cast<std::uint32_t>(number.whole)};
    default: return number;
  }
}

/// A real is truncated toward zero, and stops at the ends of int64. NaN gives 0.
TENON_HOST_DEVICE inline Number cast(Number number, DType from, DType to) {
  if (to == DType::boolean) {
    return {.whole = is_real(from) ? number.real != 0 : number.whole != 0};
  }
  if (is_real(from) == is_real(to)) {
    return number;
  }
  if (is_real(to)) {
    return {.real = static_cast<float>(number.whole)};
  }
  if (std::fabs(number.real) >= 0x1p63F) {
    return {.whole = number.real < 0 ? INT64_MIN : INT64_MAX};
  }
  return {.whole = is_nan(number.real) ? 0 : static_cast<std::int64_t>(number.real)};
}

struct ChainJob {
  static constexpr const char* name = "the element-wise kernel";
  static constexpr int most_operands = 8;
  static constexpr int most_instructions = 24;

  std::int64_t count;
  int operand_count;
  int instruction_count;  ///< At least 1. The last one gives the result.
  Target result;
  Fault* fault;
  Instruction instructions[most_instructions];
  Source operands[most_operands];
  Indexer indexers[most_operands];

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    Number values[most_operands + most_instructions];
    for (int index = 0; index < operand_count; ++index) {
      values[index] = operands[index].number(indexers[index](position));
    }
    Number latest{};
    for (int index = 0; index < instruction_count; ++index) {
      latest = rounded_to(instructions[index].result_type, evaluate(instructions[index], values));
      values[most_operands + index] = latest;
    }
    result.set(position, latest);
  }

  TENON_HOST_DEVICE Number evaluate(const Instruction& step, const Number* values) const {
    const Number x = values[step.values[0]];
    const Number y = values[step.values[1]];
    if (step.formula == Formula::where) {
      return x.whole != 0 ? y : values[step.values[2]];
    }
    if (step.formula == Formula::cast) {
      return cast(x, step.operand_type, step.result_type);
    }
    if (!is_real(step.operand_type)) {
      if (divides(step.formula) && y.whole == 0) {
        fault->raise(Fault::division_by_zero, x.whole);
        return y;
      }
      return {.whole = whole_formula(step.formula, x.whole, y.whole)};
    }
    if (step.result_type == DType::boolean) {
      return {.whole = real_test(step.formula, x.real, y.real, step.alpha, step.beta)};
    }
    return {.real = real_formula(step.formula, x.real, y.real, step.alpha, step.beta)};
  }
};

}  // namespace tenon::cuda
