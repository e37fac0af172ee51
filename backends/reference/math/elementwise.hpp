// Running a formula over a tensor's elements, a bounded chunk at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "elements.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::reference::math {

/// Positions of the first output. A chunk starts on a whole byte of any element type.
struct Chunk {
  std::int64_t first;
  std::int64_t count;
};

/// Covers the first output, on the host's threads.
void for_each_chunk(const kit::Call& call, const std::function<void(Chunk)>& task);

/// What an operand of this shape holds for a chunk of a result to which it broadcasts.
template <Wide T>
std::vector<T> read_broadcast(Elements operand, kit::Sizes shape, kit::Sizes result, Chunk chunk);

template <Wide T>
std::vector<T> read_broadcast(const kit::Call& call, std::size_t input, Chunk chunk) {
  return read_broadcast<T>(call.input(input), call.input(input).shape(), call.output().shape(), chunk);
}

/// Makes each element of the output from the same element of the first input.
template <Wide T>
void map_elements(const kit::Call& call, const std::function<T(T)>& formula);

/// Makes each element of the output by folding the inputs from left to right. They broadcast.
template <Wide T>
void fold_inputs(const kit::Call& call, T (*formula)(T, T));

// The same for a generic lambda, in the wide type of the first input.

template <typename Formula>
void map_any(const kit::Call& call, const Formula& formula) {
  with_wide_type(call.input(0).dtype(), [&]<Wide T>(T) { map_elements<T>(call, formula); });
}

template <typename Formula>
void fold_any(const kit::Call& call, Formula formula) {
  with_wide_type(call.input(0).dtype(), [&]<Wide T>(T) { fold_inputs<T>(call, formula); });
}

}  // namespace tenon::reference::math
