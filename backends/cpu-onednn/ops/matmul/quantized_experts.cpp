// Packs the weights of QMoE's experts. The contrib plugin's grouped_matmul_nbits.cpp describes how they are stored.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "gemm/block_weights.hpp"
#include "ops/matmul/grouped_matmul.hpp"
#include "tenon/kit/half.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::cpu {
namespace quantized_experts {
namespace {

enum Input : std::uint8_t { weights = 1, scales = 4, zero_points, global_scale };

constexpr kit::Codebook float4_values{0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                      -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

struct Format {
  explicit Format(kit::Node node)
      : bits(static_cast<int>(node.integer("bits"))),
        is_float4(node.flag("is_float4")),
        has_blocks(node.input(scales).rank() == 3),
        depth(is_float4 ? node.input(weights).size(1) : node.input(weights).size(2) * 8 / bits),
        columns(node.input(scales).size(1)),
        blocks(has_blocks ? node.input(scales).size(2) : 1),
        block(has_blocks && node.integer("block_size") > 0 ? node.integer("block_size") : depth / blocks) {}

  /// A stored block is cut into several of this size, which repeat its scale and zero point.
  std::int64_t packed_block() const { return std::gcd(std::gcd(block, depth), largest_block / 2); }
  int packed_bits() const { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(bits))); }

  int bits;
  bool is_float4;
  bool has_blocks;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t blocks;
  std::int64_t block;
};

/// The elements may lie at any address.
float read_scale(const std::byte* elements, DType dtype, std::int64_t index) {
  const auto read = [&]<typename T>(T element) {
    std::memcpy(&element, elements + index * sizeof(T), sizeof(T));
    return element;
  };
  switch (dtype) {
    case DType::float32: return read(0.0F);
    case DType::float16: return read(kit::Float16());
    case DType::bfloat16: return read(kit::BFloat16());
    case DType::float8_e8m0: return static_cast<float>(kit::PowerOfTwo::decode(read(std::uint8_t{})));
    default: return static_cast<float>(kit::SmallFloat::of(dtype).decode(read(std::uint8_t{})));
  }
}

void read_parameters(kit::Node node, const Format& format, std::int64_t group, BlockMatrix& matrix) {
  const auto data = [&](Input input) {
    return node.input(input) ? node.constant_unaligned(node.input(input)) : nullptr;
  };
  const std::byte* const stored = data(scales);
  const std::byte* const zeros = data(zero_points);
  const DType scale_type = node.input(scales).dtype();
  const std::int64_t zero_stride = zeros != nullptr ? node.input(zero_points).size(-1) : 0;
  const float factor = node.input(global_scale) ? read_scale(data(global_scale), DType::float32, group) : 1;
  const std::int64_t blocks = matrix.blocks();
  matrix.scales.resize(format.columns * blocks);
  if (zeros != nullptr || format.bits != matrix.bits) {
    matrix.zero_points.assign(format.columns * blocks, static_cast<float>(1 << (format.bits - 1)));
  }
  for (std::int64_t column = 0; column < format.columns; ++column) {
    const std::int64_t line = group * format.columns + column;
    for (std::int64_t part = 0; part < blocks; ++part) {
      const std::int64_t block = blocks == format.blocks ? part : part * matrix.block / format.block;
      matrix.scales[column * blocks + part] = factor * read_scale(stored, scale_type, line * format.blocks + block);
      if (zeros != nullptr) {
        matrix.zero_points[column * blocks + part] =
            format.has_blocks ? kit::load_packed(zeros + line * zero_stride, block, format.bits)
                              : kit::load_packed(zeros + group * zero_stride, column, format.bits);
      }
    }
  }
}

/// For weights that are not stored column by column in a width that the GEMM has.
std::vector<std::byte> rearranged(const std::byte* stored, const Format& format) {
  const int bits = format.packed_bits();
  std::vector<std::byte> integers(format.columns * format.depth * bits / 8);
  for (std::int64_t column = 0; column < format.columns; ++column) {
    for (std::int64_t row = 0; row < format.depth; ++row) {
      const std::int64_t index = column * format.depth + row;
      kit::store_packed(
          integers.data(), index, bits,
          kit::load_packed(stored, format.is_float4 ? row * format.columns + column : index, format.bits));
    }
  }
  return integers;
}

std::shared_ptr<const Weights> pack(kit::Node node, const Format& format, std::int64_t group) {
  const std::int64_t group_bytes = format.columns * format.depth * format.bits / 8;
  BlockMatrix matrix{.depth = format.depth,
                     .columns = format.columns,
                     .bits = format.packed_bits(),
                     .block = format.packed_block(),
                     .integers = node.constant_unaligned(node.input(weights)) + group * group_bytes,
                     .codebook = format.is_float4 ? &float4_values : nullptr};
  std::vector<std::byte> integers;
  if (format.is_float4 || format.bits != matrix.bits) {
    integers = rearranged(matrix.integers, format);
    matrix.integers = integers.data();
  }
  read_parameters(node, format, group, matrix);
  std::shared_ptr<const Weights> packed = pack_block_weights(matrix, node.host());
  node.evict(node.input(weights), group * group_bytes, group_bytes);
  return packed;
}

WeightKey key_of(kit::Node node, const Format& format) {
  WeightKey key{reinterpret_cast<std::uintptr_t>(node.host().raw())};
  std::size_t next = 1;
  for (const Input input : {weights, scales, zero_points, global_scale}) {
    key[next++] = node.input(input) ? reinterpret_cast<std::uintptr_t>(node.constant_unaligned(node.input(input))) : 0;
  }
  for (const std::int64_t number :
       {node.input(weights).size(0), format.depth, format.columns, format.block,
        std::int64_t{format.is_float4 ? 0 : format.bits}, std::int64_t{node.input(scales).rank()}}) {
    key[next++] = static_cast<std::uintptr_t>(number);
  }
  return key;
}

kit::Refusal refusal(kit::Node node) {
  for (const Input input : {weights, scales, zero_points, global_scale}) {
    if (node.input(input) && (!node.input(input).is_constant() || node.input(input).count() == 0)) {
      return "takes constant weights";
    }
  }
  const bool is_ranked = node.input(weights).rank() == 3 && node.input(scales).rank() >= 2;
  return is_ranked && Format(node).packed_block() >= smallest_block ? "" : "takes rows and blocks that 16 divides";
}

}  // namespace
}  // namespace quantized_experts

kit::Refusal refuse_unless_packable_experts(kit::Node node) { return quantized_experts::refusal(node); }

GroupedWeights pack_quantized_experts(kit::Node node) {
  constexpr std::int64_t int8_accuracy_level = 4;
  using Groups = std::vector<std::shared_ptr<const Weights>>;
  const quantized_experts::Format format(node);
  const auto shared = std::static_pointer_cast<const Groups>(share_weights(key_of(node, format), [&] {
    const auto groups = std::make_shared<Groups>(node.input(quantized_experts::weights).size(0));
    node.host().parallel_for(std::ssize(*groups),
                             [&](std::int64_t group, int /*worker*/) { (*groups)[group] = pack(node, format, group); });
    node.evict(node.input(quantized_experts::scales));
    return groups;
  }));
  GroupedWeights packed;
  for (const std::shared_ptr<const Weights>& group : *shared) {
    packed.groups.emplace_back(shared, group.get());
  }
  if (node.integer("accuracy_level") == int8_accuracy_level && !format.is_float4) {
    packed.input_blocks = {format.packed_bits(), format.packed_block()};
  }
  return packed;
}

}  // namespace tenon::cpu
