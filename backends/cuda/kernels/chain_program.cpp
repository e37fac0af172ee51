// The table of element-wise operators, and the instructions that each becomes.
#include "kernels/chain_program.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/float_chain_job.hpp"
#include "tenon/kit/chain.hpp"

namespace tenon::cuda {
namespace {

struct Operator {
  const char* op;
  Formula formula;
  const char* alpha = nullptr;
  const char* beta = nullptr;
};

constexpr Operator operators[] = {
    {"Abs", Formula::absolute},
    {"Add", Formula::add},
    {"And", Formula::bit_and},
    {"BitwiseAnd", Formula::bit_and},
    {"BitwiseNot", Formula::bit_not},
    {"BitwiseOr", Formula::bit_or},
    {"BitwiseXor", Formula::bit_xor},
    {"Cast", Formula::cast},
    {"Ceil", Formula::ceil},
    {"Clip", Formula::maximum},
    {"Cos", Formula::cos},
    {"Div", Formula::divide},
    {"Elu", Formula::elu, "alpha"},
    {"Equal", Formula::equal},
    {"Erf", Formula::erf},
    {"Exp", Formula::exp},
    {"Expand", Formula::cast},
    {"Floor", Formula::floor},
    {"Gelu", Formula::gelu},
    {"Greater", Formula::greater},
    {"GreaterOrEqual", Formula::greater_or_equal},
    {"HardSigmoid", Formula::hard_sigmoid, "alpha", "beta"},
    {"HardSwish", Formula::hard_swish},
    {"IsInf", Formula::test_infinity},
    {"IsNaN", Formula::test_nan},
    {"LeakyRelu", Formula::leaky_relu, "alpha"},
    {"Less", Formula::less},
    {"LessOrEqual", Formula::less_or_equal},
    {"Log", Formula::log},
    {"Max", Formula::maximum},
    {"Min", Formula::minimum},
    {"Mish", Formula::mish},
    {"Mod", Formula::floored_remainder},
    {"Mul", Formula::multiply},
    {"Neg", Formula::negate},
    {"Not", Formula::logical_not},
    {"Or", Formula::bit_or},
    {"PRelu", Formula::prelu},
    {"Pow", Formula::power},
    {"Reciprocal", Formula::reciprocal},
    {"Relu", Formula::relu},
    {"Round", Formula::round},
    {"Selu", Formula::selu, "alpha", "gamma"},
    {"Sigmoid", Formula::sigmoid},
    {"Sign", Formula::sign},
    {"Sin", Formula::sin},
    {"Softplus", Formula::softplus},
    {"Softsign", Formula::softsign},
    {"Sqrt", Formula::square_root},
    {"Sub", Formula::subtract},
    {"Sum", Formula::add},
    {"Swish", Formula::swish, "alpha"},
    {"Tanh", Formula::tanh},
    {"ThresholdedRelu", Formula::thresholded_relu, "alpha"},
    {"Where", Formula::where},
    {"Xor", Formula::bit_xor},
};

const Operator* operator_of(kit::Node node) {
  const auto* found = std::ranges::find_if(operators, [&](const Operator& row) { return node.is(row.op); });
  return found != std::end(operators) ? found : nullptr;
}

/// The node's instruction, without its values.
Instruction instruction_of(kit::Node node) {
  const Operator& row = *operator_of(node);
  Instruction step{row.formula, {}, node.input(0).dtype(), node.output().dtype()};
  step.alpha = row.alpha != nullptr ? node.real(row.alpha) : 0;
  step.beta = row.beta != nullptr ? node.real(row.beta) : 0;
  if (node.is("Gelu") && node.text("approximate") == "tanh") {
    step.formula = Formula::gelu_tanh;
  } else if (node.is("Mod") && node.flag("fmod")) {
    step.formula = Formula::truncated_remainder;
  } else if (node.is("IsInf")) {
    step.alpha = node.flag("detect_negative") ? 1 : 0;
    step.beta = node.flag("detect_positive") ? 1 : 0;
  }
  return step;
}

class Translator {
 public:
  explicit Translator(ChainProgram& program) : program_(program) {}

  void add(kit::Node node) { results_.emplace_back(node.output(), translate(node)); }

 private:
  std::uint8_t value_of(kit::Tensor tensor) {
    for (const auto& [result, value] : results_) {
      if (result == tensor) {
        return value;
      }
    }
    return static_cast<std::uint8_t>(kit::enlist(program_.operands, tensor));
  }

  std::uint8_t emit(Instruction step, std::uint8_t first, std::uint8_t second, std::uint8_t third = 0) {
    step.values[0] = first;
    step.values[1] = second;
    step.values[2] = third;
    program_.instructions.push_back(step);
    return static_cast<std::uint8_t>(ChainJob::most_operands + program_.instructions.size() - 1);
  }

  std::uint8_t emit_cast(std::uint8_t value, DType from, DType to) {
    return emit({Formula::cast, {}, from, to}, value, value);
  }

  std::uint8_t translate(kit::Node node) {
    Instruction step = instruction_of(node);
    const std::vector<kit::Tensor> inputs = kit::element_inputs(node);
    std::uint8_t value = value_of(inputs[0]);
    if (inputs.size() == 1) {
      // A binary formula on a single value, as in Sum(x), changes nothing.
      step.formula = node.is("Sum") ? Formula::cast : step.formula;
      return emit(step, value, value);
    }
    if (node.is("Where")) {
      const std::uint8_t if_true = value_of(inputs[1]);
      return emit(step, value, if_true, value_of(inputs[2]));
    }
    if (node.is("Pow") && !is_floating(inputs[1].dtype())) {
      return emit(step, value, emit_cast(value_of(inputs[1]), inputs[1].dtype(), DType::float32));
    }
    const DType result_type = step.result_type;
    for (std::size_t index = 1; index < inputs.size(); ++index) {
      const bool is_last = index + 1 == inputs.size();
      step.result_type = !is_last && is_floating(result_type) ? DType::float32 : result_type;
      step.formula = is_last && node.is("Clip") && node.input(2) ? Formula::minimum : step.formula;
      value = emit(step, value, value_of(inputs[index]));
    }
    return value;
  }

  ChainProgram& program_;
  std::vector<std::pair<kit::Tensor, std::uint8_t>> results_;
};

}  // namespace

std::vector<const char*> chain_operators() {
  std::vector<const char*> names;
  for (const Operator& row : operators) {
    names.push_back(row.op);
  }
  return names;
}

kit::Refusal refuse_in_chain(kit::Node node) {
  if (operator_of(node) == nullptr) {
    return "it is not element-wise";
  }
  std::vector<kit::Tensor> operands = kit::element_inputs(node);
  operands.push_back(node.output());
  for (const kit::Tensor operand : operands) {
    if (!is_floating(operand.dtype()) && !is_integral(operand.dtype())) {
      return kit::message("no arithmetic on ", operand.dtype());
    }
  }
  if (node.is("Pow") && !is_floating(node.input(0).dtype())) {
    return "no powers of integers";
  }
  if (!ChainProgram({&node, 1}).fits()) {
    return kit::message("it has ", node.input_count(), " inputs, and a chain reads ", ChainJob::most_operands);
  }
  return {};
}

ChainProgram::ChainProgram(std::span<const kit::Node> members) {
  Translator translator(*this);
  for (const kit::Node member : members) {
    translator.add(member);
  }
}

bool ChainProgram::fits() const {
  return operands.size() <= ChainJob::most_operands && instructions.size() <= ChainJob::most_instructions;
}

std::optional<std::vector<Instruction>> with_registers(std::vector<Instruction> instructions) {
  std::array<std::size_t, ChainJob::most_operands + ChainJob::most_instructions> last_reader{};
  for (std::size_t index = 0; index < instructions.size(); ++index) {
    const Instruction& step = instructions[index];
    if (!is_floating(step.operand_type) || !is_floating(step.result_type)) {
      return std::nullopt;
    }
    last_reader[step.values[0]] = last_reader[step.values[1]] = index;
  }
  std::array<std::size_t, FloatChainJob::register_count> busy_until{};
  for (std::size_t index = 0; index < instructions.size(); ++index) {
    Instruction& step = instructions[index];
    for (std::uint8_t& value : std::span(step.values, 2)) {
      if (value >= ChainJob::most_operands) {
        const std::size_t maker = value - ChainJob::most_operands;
        value = maker + 1 == index ? std::uint8_t{FloatChainJob::latest} : instructions[maker].values[2];
      }
    }
    step.values[2] = FloatChainJob::latest;
    if (const std::size_t reader = last_reader[ChainJob::most_operands + index]; reader > index + 1) {
      auto* const free = std::ranges::min_element(busy_until);
      if (*free > index) {
        return std::nullopt;
      }
      *free = reader;
      step.values[2] = static_cast<std::uint8_t>(FloatChainJob::first_register + (free - busy_until.begin()));
    }
  }
  return instructions;
}

}  // namespace tenon::cuda
