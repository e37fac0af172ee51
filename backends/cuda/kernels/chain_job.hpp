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
    case DType::float16:
    case DType::bfloat16: return {.floating = rounded_float(dtype, number.floating)};
    case DType::int8: return {.integer = static_cast<std::int8_t>(number.integer)};
    case DType::uint8: return {.integer = static_cast<std::uint8_t>(number.integer)};
    case DType::int16: return {.integer = static_cast<std::int16_t>(number.integer)};
    case DType::uint16: return {.integer = static_cast<std::uint16_t>(number.integer)};
    case DType::int32: return {.integer = static_cast<std::int32_t>(number.integer)};
    case DType::uint32: return {.integer = static_cast<std::uint32_t>(number.integer)};
    default: return number;
  }
}

/// A float is truncated toward zero, and stops at the ends of int64. NaN gives 0.
TENON_HOST_DEVICE inline Number cast(Number number, DType from, DType to) {
  if (to == DType::boolean) {
    return {.integer = is_floating(from) ? number.floating != 0 : number.integer != 0};
  }
  if (is_floating(from) == is_floating(to)) {
    return number;
  }
  if (is_floating(to)) {
    return {.floating = static_cast<float>(number.integer)};
  }
  if (std::fabs(number.floating) >= 0x1p63F) {
    return {.integer = number.floating < 0 ? INT64_MIN : INT64_MAX};
  }
  return {.integer = is_nan(number.floating) ? 0 : static_cast<std::int64_t>(number.floating)};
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
      return x.integer != 0 ? y : values[step.values[2]];
    }
    if (step.formula == Formula::cast) {
      return cast(x, step.operand_type, step.result_type);
    }
    if (!is_floating(step.operand_type)) {
      if (divides(step.formula) && y.integer == 0) {
        fault->raise(Fault::division_by_zero, x.integer);
        return y;
      }
      return {.integer = integer_formula(step.formula, x.integer, y.integer)};
    }
    if (step.result_type == DType::boolean) {
      return {.integer = float_test(step.formula, x.floating, y.floating, step.alpha, step.beta)};
    }
    return {.floating = float_formula(step.formula, x.floating, y.floating, step.alpha, step.beta)};
  }
};

}  // namespace tenon::cuda
