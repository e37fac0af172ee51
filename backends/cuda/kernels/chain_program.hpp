// Translates element-wise nodes into the instructions of a chain.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/chain_job.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cuda {

/// The standard operators that a chain can hold.
std::vector<const char*> chain_operators();

/// Why no chain can hold the node.
kit::Refusal refuse_in_chain(kit::Node node);

struct ChainProgram {
  /// `members` are in running order, and the last one gives the result.
  explicit ChainProgram(std::span<const kit::Node> members);

  /// Whether a ChainJob has room for it.
  bool fits() const;

  std::vector<kit::Tensor> operands;
  std::vector<Instruction> instructions;
};

/// The same instructions for a FloatChainJob. Nothing if a value is no float, or if too many are needed at once.
std::optional<std::vector<Instruction>> with_registers(std::vector<Instruction> instructions);

}  // namespace tenon::cuda
