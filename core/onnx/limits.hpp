// What import refuses to go beyond. Each is far above real use, and bounds the cost of a hostile file.
#pragma once

#include <cstddef>

namespace tenon::onnx {

/// Subgraphs and function calls inside one another.
inline constexpr std::size_t deepest_nesting = 64;
/// Nodes, those of subgraphs too, once every function is inlined.
inline constexpr std::size_t most_nodes = 5'000'000;
/// The bytes that a model's sparse tensors take together once they are dense.
inline constexpr std::size_t most_densified_bytes = std::size_t{4} << 30U;

}  // namespace tenon::onnx
