// What the operators on weights with a scale for each block have in common: checks, and a matmul on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "tenon/kit/kernel.hpp"
#include "tenon/kit/rule.hpp"

namespace tenon::ort_contrib {

inline constexpr std::int64_t smallest_block = 16;

/// For a validator. The bound keeps the products of such attributes from overflowing.
void require_size_attribute(kit::Node node, const char* name);
void require_block_size(kit::Node node);

/// Files differ in the ranks of packed operands, but not in their elements.
kit::Dim element_count(const kit::Rule& rule, std::size_t operand);

/// A matmul of the first input by weights that stay packed, and are expanded a column at a time.
struct PackedMatmul {
  std::int64_t depth;
  std::int64_t columns;
  /// Writes the column's weights. It has room for a multiple of `smallest_block`.
  std::function<void(const kit::Call&, std::int64_t column, float* weights)> expand;
  std::optional<std::size_t> bias_input = std::nullopt;
};

std::unique_ptr<kit::Prepared> prepare_packed_matmul(const kit::Preparation& preparation, PackedMatmul matmul);

}  // namespace tenon::ort_contrib
