// MatMulNBits: a matmul with weights of 2, 4 or 8 bits.
#include <algorithm>
#include <array>
#include <cstring>

#include "block_quantization.hpp"
#include "float_elements.hpp"
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {
namespace nbits {

enum Input : std::uint8_t { activations, weights, scales, zero_points, group_indices, bias };

/// The weights have a row for each column of the output, cut into blocks that each have a scale and a zero point.
struct Packing {
  explicit Packing(kit::Node node)
      : inner(node.integer("K")),
        rows(node.integer("N")),
        bits(node.integer("bits")),
        block_size(node.integer("block_size")) {}

  std::int64_t blocks() const { return (inner + block_size - 1) / block_size; }
  std::int64_t padded_inner() const { return blocks() * block_size; }
  std::int64_t row_bytes() const { return padded_inner() * bits / 8; }
  std::int64_t zero_point_bytes() const { return ((blocks() * bits) + 7) / 8; }

  std::int64_t inner;
  std::int64_t rows;
  std::int64_t bits;
  std::int64_t block_size;
};

void validate(kit::Node node) {
  require_size_attribute(node, "K");
  require_size_attribute(node, "N");
  require_block_size(node);
  if (const std::int64_t bits = node.integer("bits"); bits != 2 && bits != 4 && bits != 8) {
    kit::unsupported("bits must be 2, 4 or 8, got ", bits);
  }
  decline_flag(node, "weight_prepacked");
}

void infer(const kit::Rule& rule) {
  const Packing packing(rule);
  rule.require_equal("the input's last size and K", rule.size(activations, -1), packing.inner);
  // Empty weights stand for a projection that is left out, as by an unused adapter. Nothing else is read then.
  const kit::Dim is_used = min(element_count(rule, weights), 1);
  const auto require_count = [&](const char* what, Input operand, std::int64_t expected) {
    if (rule.input(operand)) {
      rule.require_equal(kit::message("the elements of ", what, " and the attributes").c_str(),
                         is_used * element_count(rule, operand), is_used * expected);
    }
  };
  const bool has_packed_zero_points = rule.input(zero_points) && rule.input(zero_points).dtype() == DType::uint8;
  require_count("weight", weights, packing.rows * packing.row_bytes());
  require_count("scales", scales, packing.rows * packing.blocks());
  require_count("zero_points", zero_points,
                packing.rows * (has_packed_zero_points ? packing.zero_point_bytes() : packing.blocks()));
  if (rule.input(group_indices)) {
    rule.require_at_least("the elements of g_idx", element_count(rule, group_indices), is_used * packing.inner);
    rule.require_at_most("the elements of g_idx", is_used * element_count(rule, group_indices), packing.padded_inner());
  }
  if (rule.input(bias)) {
    rule.require_equal("the elements of bias and the attributes", element_count(rule, bias), packing.rows);
  }
  kit::Shape output = rule.shape(activations);
  output.back() = rule.number(packing.rows);
  rule.set_shape(0, output);
}

/// Quantized values fill a byte from its lowest bits up.
constexpr float quantized_at(const std::uint8_t* bytes, std::int64_t index, std::int64_t bits) {
  return static_cast<float>((bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1));
}

float zero_point(kit::Tensor given, const Packing& packing, std::int64_t row, std::int64_t block) {
  if (!given) {
    return static_cast<float>(1 << (packing.bits - 1));
  }
  if (given.dtype() == DType::uint8) {
    return quantized_at(given.data<std::uint8_t>() + (row * packing.zero_point_bytes()), block, packing.bits);
  }
  return float_element(given, (row * packing.blocks()) + block);
}

/// The quantized values in each possible byte.
template <std::int64_t Bits>
constexpr auto unpacked_bytes = [] {
  std::array<std::array<float, 8 / Bits>, 256> table{};
  for (std::size_t index = 0; index < table.size(); ++index) {
    const auto byte = static_cast<std::uint8_t>(index);
    for (std::int64_t lane = 0; lane < 8 / Bits; ++lane) {
      table[index][lane] = quantized_at(&byte, lane, Bits);
    }
  }
  return table;
}();

template <std::int64_t Bits>
void expand_blocks(const kit::Call& call, const Packing& packing, std::int64_t row, float* target) {
  const std::uint8_t* bytes = call.input(weights).data<std::uint8_t>() + (row * packing.row_bytes());
  const std::int64_t blocks = packing.blocks();
  for (std::int64_t block = 0, first = 0; block < blocks; ++block) {
    const float scale = float_element(call.input(scales), (row * blocks) + block);
    const float zero = zero_point(call.input(zero_points), packing, row, block);
    for (const std::int64_t end = std::min(packing.inner, first + packing.block_size); first < end;
         first += smallest_block) {
      std::array<float, smallest_block> quantized;
#pragma GCC unroll 16
      for (std::int64_t lane = 0; lane < smallest_block; lane += 8 / Bits) {
        std::memcpy(&quantized[lane], unpacked_bytes<Bits>[*bytes++].data(), 8 / Bits * sizeof(float));
      }
      for (std::int64_t lane = 0; lane < smallest_block; ++lane) {
        target[first + lane] = (quantized[lane] - zero) * scale;
      }
    }
  }
}

/// GPTQ may quantize the inputs in another order, and then names the block of each.
void expand_groups(const kit::Call& call, const Packing& packing, std::int64_t row, float* target) {
  const std::uint8_t* const bytes = call.input(weights).data<std::uint8_t>() + (row * packing.row_bytes());
  const std::int64_t blocks = packing.blocks();
  for (std::int64_t step = 0; step < packing.inner; ++step) {
    const auto block = unaligned_element<std::int32_t>(call.input(group_indices), step);
    if (block < 0 || block >= blocks) {
      kit::invalid("g_idx must be from 0 to ", blocks - 1, ", got ", block);
    }
    target[step] =
        (quantized_at(bytes, step, packing.bits) - zero_point(call.input(zero_points), packing, row, block)) *
        float_element(call.input(scales), (row * blocks) + block);
  }
}

void write_bias(const kit::Call& call) {
  const std::int64_t columns = call.output().size(-1);
  for (std::int64_t position = 0, count = call.output().count(); position < count; ++position) {
    set_float_element(call.output(), position,
                      call.input(bias) ? float_element(call.input(bias), position % columns) : 0);
  }
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) {
  if (preparation.input(weights).count() == 0) {
    return kit::prepared(write_bias);
  }
  const Packing packing(preparation);
  const auto expand = [packing](const kit::Call& call, std::int64_t row, float* target) {
    switch (call.input(group_indices) ? 0 : packing.bits) {
      case 2: return expand_blocks<2>(call, packing, row, target);
      case 4: return expand_blocks<4>(call, packing, row, target);
      case 8: return expand_blocks<8>(call, packing, row, target);
      default: return expand_groups(call, packing, row, target);
    }
  };
  return prepare_packed_matmul(preparation, {packing.inner, packing.rows, expand, bias});
}

}  // namespace nbits
}  // namespace

void add_matmul_nbits(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "MatMulNBits",
                               "input: T, weight: uint8, scales: T, zero_points?: uint8|float32|float16|bfloat16, "
                               "g_idx?: int32, bias?: T -> output: T where T: float32|float16|bfloat16")
                   .required("K", TENON_ATTRIBUTE_INT)
                   .required("N", TENON_ATTRIBUTE_INT)
                   .required("block_size", TENON_ATTRIBUTE_INT)
                   .attribute("bits", 4)
                   .attribute("accuracy_level", 0)
                   .attribute("weight_prepacked", 0)
                   .validator(nbits::validate)
                   .rule(nbits::infer));
  registry.kernel({domain, "MatMulNBits"}, {.prepare = nbits::prepare, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
}

}  // namespace tenon::ort_contrib
