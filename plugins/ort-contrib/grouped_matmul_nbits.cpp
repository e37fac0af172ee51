// The matmul of QMoE's layers: ONNX's GroupedMatMul with transB, for weights that stay quantized.
//
// Integer weights are [groups, columns, depth * bits / 8], and stand for (integer - zero point) * scale. Float4 weights
// are [groups, depth, columns / 2], and stand for value * scale * global scale. Scales are [groups, columns], or
// [groups, columns, blocks]. Zero points are packed along the last axis of those.
#include <map>
#include <vector>

#include "float_elements.hpp"
#include "operators.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::ort_contrib {
namespace grouped_nbits {
namespace {

enum Input : std::uint8_t { rows, weights, group_indices, bias, scales, zero_points, global_scale };

void require_sizes(const kit::Rule& rule, const char* what, Input operand, const kit::Shape& expected) {
  if (!rule.input(operand)) {
    return;
  }
  const kit::Shape sizes = rule.require_rank(what, operand, expected.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    rule.require_equal(kit::message("axis ", axis, " of ", what, " and what the weights need").c_str(), sizes[axis],
                       expected[axis]);
  }
}

kit::Dim block_count(const kit::Rule& rule, const kit::Dim& depth) {
  if (rule.input(scales).rank() != 3) {
    return rule.number(1);
  }
  if (const std::int64_t block = rule.integer("block_size"); block > 0) {
    return (depth + (block - 1)) / block;
  }
  const kit::Dim blocks = kit::max(rule.size(scales, 2), 1);
  rule.require_equal("the inner size and a multiple of the blocks", depth, depth / blocks * blocks);
  return blocks;
}

void infer(const kit::Rule& rule) {
  const std::int64_t bits = rule.integer("bits");
  const bool is_float4 = rule.flag("is_float4");
  if (bits < 2 || bits > 8 || (is_float4 && (bits != 4 || rule.input(zero_points)))) {
    kit::invalid("weights must be integers of 2 to 8 bits, or floats of 4 bits with no zero points");
  }
  const kit::Shape input = rule.require_rank("input", rows, 2);
  const kit::Shape packed = rule.require_rank("weights", weights, 3);
  const kit::Shape indices = rule.require_rank("group_indices", group_indices, 2);
  const kit::Dim& groups = packed[0];
  const kit::Dim columns = is_float4 ? packed[2] * 2 : packed[1];
  rule.require_equal("the inner sizes of the input and the weights, in bits", input[1] * bits,
                     is_float4 ? packed[1] * bits : packed[2] * 8);
  rule.require_equal("the rows of input and of group_indices", input[0], indices[0]);
  const kit::Dim blocks = block_count(rule, input[1]);
  const auto bytes_for = [&](const kit::Dim& count) { return (count * bits + 7) / 8; };
  const bool has_blocks = rule.input(scales).rank() == 3;
  require_sizes(rule, "the scales", scales,
                has_blocks ? kit::Shape{groups, columns, blocks} : kit::Shape{groups, columns});
  require_sizes(rule, "the zero points", zero_points,
                has_blocks ? kit::Shape{groups, columns, bytes_for(blocks)} : kit::Shape{groups, bytes_for(columns)});
  require_sizes(rule, "the bias", bias, {groups, columns});
  require_sizes(rule, "the global scale", global_scale, {groups});
  rule.set_shape(0, {input[0], indices[1], columns});
}

float scale_at(kit::Tensor all, std::int64_t position) {
  if (bits_of(all.dtype()) > 8) {
    return float_element(all, position);
  }
  const std::uint8_t code = all.data<std::uint8_t>()[position];
  return static_cast<float>(all.dtype() == DType::float8_e8m0 ? kit::PowerOfTwo::decode(code)
                                                              : kit::SmallFloat::of(all.dtype()).decode(code));
}

/// Fills `result` with the weights of one column.
void expand_column(const kit::Call& call, std::int64_t group, std::int64_t column, std::span<float> result) {
  const auto bits = static_cast<int>(call.node().integer("bits"));
  const bool is_float4 = call.node().flag("is_float4");
  const std::int64_t depth = std::ssize(result);
  const std::int64_t columns = call.output().size(2);
  const bool has_blocks = call.input(scales).rank() == 3;
  const std::int64_t blocks = has_blocks ? call.input(scales).size(2) : 1;
  const std::int64_t given = has_blocks ? call.node().integer("block_size") : 0;
  const std::int64_t block_size = given > 0 ? given : depth / blocks;
  const std::int64_t line = (group * columns) + column;
  const std::byte* const packed = call.input(weights).data();
  for (std::int64_t block = 0; block < blocks; ++block) {
    const float scale = scale_at(call.input(scales), (line * blocks) + block) *
                        (call.input(global_scale) ? float_element(call.input(global_scale), group) : 1);
    int zero = 1 << (bits - 1);
    if (const kit::Tensor zeros = call.input(zero_points)) {
      zero = kit::load_packed(zeros.data() + ((has_blocks ? line : group) * zeros.size(-1)),
                              has_blocks ? block : column, bits);
    }
    for (std::int64_t row = block * block_size; row < depth && row - (block * block_size) < block_size; ++row) {
      const double value =
          is_float4 ? kit::SmallFloat::of(DType::float4_e2m1)
                          .decode(kit::load_packed(packed, (((group * depth) + row) * columns) + column, bits))
                    : kit::load_packed(packed, (line * depth) + row, bits) - zero;
      result[row] = static_cast<float>(value) * scale;
    }
  }
}

void multiply(const kit::Call& call) {
  const std::int64_t depth = call.input(rows).size(1);
  const std::int64_t choices = call.output().size(1);
  const std::int64_t columns = call.output().size(2);
  std::map<std::int64_t, std::vector<std::int64_t>> selections;
  for (std::int64_t selection = 0; selection < call.input(group_indices).count(); ++selection) {
    const auto group = unaligned_element<std::int64_t>(call.input(group_indices), selection);
    if (group < 0 || group >= call.input(weights).size(0)) {
      kit::invalid("index ", group, " is out of range for ", call.input(weights).size(0), " groups");
    }
    selections[group].push_back(selection);
  }
  call.host().parallel_ranges(columns, 16, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    std::vector<float> expanded(depth);
    for (const auto& [group, chosen] : selections) {
      for (std::int64_t column = begin; column < end; ++column) {
        expand_column(call, group, column, expanded);
        for (const std::int64_t selection : chosen) {
          double sum = call.input(bias) ? unaligned_element<float>(call.input(bias), (group * columns) + column) : 0;
          for (std::int64_t row = 0; row < depth; ++row) {
            sum +=
                double{unaligned_element<float>(call.input(rows), (selection / choices * depth) + row)} * expanded[row];
          }
          call.output().data<float>()[(selection * columns) + column] = static_cast<float>(sum);
        }
      }
    }
  });
}

}  // namespace
}  // namespace grouped_nbits

void add_grouped_matmul_nbits(kit::Registry& registry) {
  registry.add(kit::Definition(parts_domain, "GroupedMatMulNBits",
                               "input: float32, weights: uint8, group_indices: int64, bias?: float32, "
                               "scales: float32|float16|bfloat16|float8_e8m0|float8_e4m3fn, zero_points?: uint8, "
                               "global_scale?: float32 -> output: float32")
                   .attribute("bits", 4)
                   .attribute("block_size", 0)
                   .attribute("is_float4", 0)
                   .attribute("accuracy_level", 0)
                   .rule(grouped_nbits::infer));
  registry.kernel({parts_domain, "GroupedMatMulNBits"},
                  {.run = grouped_nbits::multiply, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
}

}  // namespace tenon::ort_contrib
