// FOO's instruction set. Everything here is plain data, so a routine can be stored as it is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenon/dtype.hpp"

namespace foo {

inline constexpr std::int64_t highest_rank = 6;
using Extents = std::array<std::int64_t, highest_rank>;

/// Elements at strides, which express layouts, broadcasting and slices alike.
struct View {
  /// An index into the memories that a routine is launched with; negative for an operand that is absent.
  std::int32_t memory = -1;
  tenon::DType dtype = tenon::DType::none;
  std::int64_t byte_offset = 0;
  std::int64_t rank = 0;
  Extents shape{};
  Extents strides{};
};

/// Height, then width.
struct Window {
  std::array<std::int64_t, 2> size{1, 1};
  std::array<std::int64_t, 2> strides{1, 1};
  std::array<std::int64_t, 2> dilations{1, 1};
  std::array<std::int64_t, 2> padding{0, 0};
};

enum class Opcode : std::int32_t {
  copy,
  add,
  subtract,
  multiply,
  divide,
  clamp,     ///< To `low` and `high`, or to the second and third inputs where they are present.
  convolve,  ///< Image, weights and an optional bias, in `groups`; then clamped below to `low`.
  unfold,    ///< An image's windows, as [batch, height, width, channels * window].
  softmax,   ///< Along `axis`.
};

/// Storing to an integer type rounds to even and saturates.
struct Instruction {
  Opcode opcode = Opcode::copy;
  /// 1 to round float32 operands and results to float16.
  std::int32_t in_half_precision = 0;
  View output;
  std::array<View, 3> inputs;
  Window window;
  std::int64_t groups = 1;
  std::int64_t axis = 0;
  double low = 0;
  double high = 0;
};

/// Its memories are a node's inputs, then its outputs, then scratch.
struct Routine {
  std::vector<Instruction> instructions;
  std::size_t scratch_bytes = 0;
};

/// What the chip does with one instruction.
void execute(const Instruction& instruction, std::span<std::byte* const> memories);

}  // namespace foo
