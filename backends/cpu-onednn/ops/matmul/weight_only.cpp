// Weight-only quantization: floats times weights of 4 or 8 bits, from com.microsoft's MatMulNBits or from a
// DequantizeLinear.
#include <algorithm>
#include <utility>

#include "gemm/block_weights.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul/linear.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

namespace nbits {

enum Input : std::uint8_t { activations, weights, scales, zero_points, group_indices, bias };

constexpr const char* domain = "com.microsoft";
constexpr const char* op = "MatMulNBits";

/// Zero points are floats, or packed integers of which each column starts on a byte.
std::vector<float> read_zero_points(kit::Node node, const BlockMatrix& matrix) {
  const kit::Tensor given = node.input(zero_points);
  if (!given || given.dtype() != DType::uint8) {
    return given ? float_constant(node, given) : std::vector<float>();
  }
  const std::byte* const packed = node.constant_unaligned(given);
  const std::int64_t blocks = matrix.blocks();
  const std::int64_t column_bytes = divide_up<std::int64_t>(blocks * matrix.bits, 8);
  std::vector<float> values(matrix.columns * blocks);
  for (std::int64_t column = 0; column < matrix.columns; ++column) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      values[column * blocks + block] = kit::load_packed(packed + column * column_bytes, block, matrix.bits);
    }
  }
  return values;
}

/// Whether the operands are constants of the sizes that the attributes imply.
bool has_packable_weights(kit::Node node, const BlockMatrix& matrix) {
  const std::int64_t blocks = matrix.blocks();
  const auto holds = [&](Input input, std::int64_t per_column) {
    const kit::Tensor operand = node.input(input);
    return operand.is_constant() && operand.count() / matrix.columns == per_column;
  };
  const kit::Tensor zeros = node.input(zero_points);
  return node.input(weights).dtype() == DType::uint8 && holds(weights, blocks * matrix.block * matrix.bits / 8) &&
         holds(scales, blocks) &&
         (!zeros ||
          (zeros.dtype() == DType::uint8 ? holds(zero_points, divide_up<std::int64_t>(blocks * matrix.bits, 8))
                                         : is_float32_or_16(zeros.dtype()) && holds(zero_points, blocks)));
}

std::unique_ptr<Weights> pack(kit::Node node, BlockMatrix matrix) {
  matrix.integers = node.constant_unaligned(node.input(weights));
  matrix.scales = float_constant(node, node.input(scales));
  matrix.zero_points = read_zero_points(node, matrix);
  std::unique_ptr<Weights> packed = pack_block_weights(matrix, node.host());
  node.evict(node.input(weights));
  node.evict(node.input(scales));
  return packed;
}

}  // namespace nbits

/// Reads a constant of at most 8 bits as unsigned. One element stands for all, and an omitted constant holds zeros.
auto unsigned_reader(kit::Node node, kit::Tensor constant, DType dtype) {
  const std::byte* const data = constant ? node.constant_unaligned(constant) : nullptr;
  const std::int64_t step = constant && constant.count() > 1 ? 1 : 0;
  const int bits = bits_of(dtype);
  const int flip = is_signed(dtype) ? 1 << (bits - 1) : 0;
  return [=](std::int64_t index) { return (data != nullptr ? kit::load_packed(data, index * step, bits) : 0) ^ flip; };
}

/// Rewrites a DequantizeLinear whose parameters serve the whole matrix, a column, or one block of a column.
std::unique_ptr<Weights> pack_dequantized(kit::Node node, BlockMatrix matrix, bool is_transposed, bool is_blockwise) {
  const kit::Tensor stored = node.input(0);
  const std::int64_t depth = matrix.depth;
  const std::int64_t columns = matrix.columns;
  const std::int64_t blocks = matrix.blocks();
  const auto weight_at = unsigned_reader(node, stored, stored.dtype());
  const auto zero_point_at = unsigned_reader(node, node.input(2), stored.dtype());
  const std::vector<float> scales = float_constant(node, node.input(1));

  std::vector<std::byte> packed(columns * blocks * matrix.block * matrix.bits / 8);
  matrix.scales.resize(columns * blocks);
  matrix.zero_points.resize(columns * blocks);
  node.host().parallel_ranges(columns, 64, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      for (std::int64_t column = begin; column < end; ++column) {
        const std::int64_t blockwise = is_transposed ? column * blocks + block : block * columns + column;
        const std::int64_t parameter = is_blockwise ? blockwise : column;
        matrix.scales[column * blocks + block] = scales[scales.size() == 1 ? 0 : parameter];
        matrix.zero_points[column * blocks + block] = static_cast<float>(zero_point_at(parameter));
        for (std::int64_t row = block * matrix.block; row < std::min(depth, (block + 1) * matrix.block); ++row) {
          const int weight = weight_at(is_transposed ? column * depth + row : row * columns + column);
          kit::store_packed(packed.data(), column * blocks * matrix.block + row, matrix.bits, weight);
        }
      }
    }
  });
  node.evict(stored);
  if (std::ranges::count(matrix.zero_points, 1 << (matrix.bits - 1)) == columns * blocks) {
    matrix.zero_points.clear();
  }
  matrix.integers = packed.data();
  return pack_block_weights(matrix, node.host());
}

}  // namespace

bool is_matmul_nbits(kit::Node node) { return node && node.domain() == nbits::domain && node.op() == nbits::op; }

std::optional<Projection> find_nbits_projection(kit::Node node, std::size_t member) {
  if (!is_matmul_nbits(node) || !is_float32_or_16(node.input(nbits::activations).dtype())) {
    return std::nullopt;
  }
  const std::int64_t bits = node.integer("bits");
  const BlockMatrix sizes{node.integer("K"), node.integer("N"), static_cast<int>(bits), node.integer("block_size")};
  if ((bits != 4 && bits != 8) || !is_block_size(sizes.block) || sizes.depth <= 0 || sizes.columns <= 0 ||
      node.input(nbits::group_indices) || !nbits::has_packable_weights(node, sizes)) {
    return std::nullopt;
  }
  std::optional<std::vector<float>> bias = channel_numbers(node, node.input(nbits::bias), sizes.columns);
  if (!bias) {
    return std::nullopt;
  }
  const auto pack = [sizes, member](kit::Node owner) { return nbits::pack(kit::member_of(owner, member), sizes); };
  return Projection{.depth = sizes.depth,
                    .columns = sizes.columns,
                    .pack = pack,
                    .bias = node.input(nbits::bias) ? std::move(*bias) : std::vector<float>()};
}

std::optional<Projection> find_weight_only_projection(kit::Node dequantizer, std::size_t member, bool is_transposed) {
  constexpr std::int64_t preferred_block = 128;
  const kit::Tensor weights = dequantizer.input(0);
  const std::int64_t column_axis = is_transposed ? 0 : 1;
  const bool is_per_tensor = dequantizer.input(1).count() == 1;
  const std::int64_t block = is_per_tensor ? 0 : dequantizer.integer("block_size");
  if ((!is_8_bit(weights.dtype()) && weights.dtype() != DType::int4 && weights.dtype() != DType::uint4) ||
      (!is_per_tensor && (dequantizer.integer("axis") == column_axis ? block != 0 : !is_block_size(block)))) {
    return std::nullopt;
  }
  const std::int64_t depth = weights.size(1 - column_axis);
  const std::int64_t divisor = std::clamp<std::int64_t>(depth & -depth, 16, preferred_block);
  const BlockMatrix sizes{depth, weights.size(column_axis), bits_of(weights.dtype()), block > 0 ? block : divisor};
  const auto pack = [=](kit::Node owner) {
    return pack_dequantized(owner.member(member), sizes, is_transposed, block > 0);
  };
  return Projection{sizes.depth, sizes.columns, pack};
}

void add_matmul_nbits_kernel(kit::Registry& registry) {
  registry.kernel(
      {nbits::domain, nbits::op},
      linear_steps(
          [](kit::Node node) { return find_nbits_projection(node, 0); },
          "takes constant weights of 4 or 8 bits, in blocks of 16 to 256, without g_idx, for float32 or float16"));
}

}  // namespace tenon::cpu
