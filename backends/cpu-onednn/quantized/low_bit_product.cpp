// com.microsoft's MatMulNBits with 4 or 8 bits, whose weights are already columns of blocks.
#include "arithmetic.hpp"
#include "patterns.hpp"
#include "quantized/block_weights.hpp"
#include "quantized/kernels.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::cpu {
namespace {

enum Input : std::uint8_t { activations, codes, scales, zero_points, group_indices, bias };

constexpr const char* domain = "com.microsoft";
constexpr const char* op = "MatMulNBits";

/// Zero points are real numbers, or codes of which each column starts on a byte.
std::vector<float> read_zero_points(kit::Node node, std::int64_t columns, std::int64_t blocks, int bits) {
  const kit::Tensor given = node.input(zero_points);
  if (!given || given.dtype() != DType::uint8) {
    return given ? real_constant(node, given) : std::vector<float>();
  }
  const std::byte* const packed = node.constant_unaligned(given);
  const std::int64_t column_bytes = divide_up<std::int64_t>(blocks * bits, 8);
  std::vector<float> values(columns * blocks);
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      values[column * blocks + block] = kit::load_packed(packed + column * column_bytes, block, bits);
    }
  }
  return values;
}

/// Whether the operands are constants of the sizes that the attributes imply.
bool has_packable_weights(kit::Node node, const BlockMatrix& matrix) {
  const std::int64_t blocks = divide_up(matrix.depth, matrix.block);
  const auto holds = [&](Input input, std::int64_t per_column) {
    const kit::Tensor operand = node.input(input);
    return operand.is_constant() && operand.count() / matrix.columns == per_column;
  };
  const kit::Tensor zeros = node.input(zero_points);
  return node.input(codes).dtype() == DType::uint8 && holds(codes, blocks * matrix.block * matrix.bits / 8) &&
         holds(scales, blocks) &&
         (!zeros ||
          (zeros.dtype() == DType::uint8 ? holds(zero_points, divide_up<std::int64_t>(blocks * matrix.bits, 8))
                                         : is_real(zeros.dtype()) && holds(zero_points, blocks)));
}

}  // namespace

bool is_matmul_nbits(kit::Node node) { return node && node.domain() == domain && node.op() == op; }

std::optional<Projection> find_low_bit_projection(kit::Node node, std::size_t member) {
  if (!is_matmul_nbits(node) || !is_real(node.input(activations).dtype())) {
    return std::nullopt;
  }
  const std::int64_t bits = node.integer("bits");
  const BlockMatrix sizes{node.integer("K"), node.integer("N"), static_cast<int>(bits), node.integer("block_size")};
  if ((bits != 4 && bits != 8) || !is_block_size(sizes.block) || sizes.depth <= 0 || sizes.columns <= 0 ||
      node.input(group_indices) || !has_packable_weights(node, sizes)) {
    return std::nullopt;
  }
  const auto pack = [sizes, member](kit::Node owner) {
    const kit::Node product = member_of(owner, member);
    BlockMatrix matrix = sizes;
    matrix.codes = product.constant_unaligned(product.input(codes));
    matrix.scales = real_constant(product, product.input(scales));
    matrix.zero_points = read_zero_points(product, matrix.columns, divide_up(matrix.depth, matrix.block), matrix.bits);
    std::unique_ptr<Weights> weights = pack_block_weights(matrix, product.host());
    product.evict(product.input(codes));
    product.evict(product.input(scales));
    return weights;
  };
  Projection projection{sizes.depth, sizes.columns, pack};
  if (node.input(bias) && !add_to_bias(projection, node, node.input(bias))) {
    return std::nullopt;
  }
  return projection;
}

void add_low_bit_kernel(kit::Registry& registry) {
  const auto supports = [](kit::Node node) {
    return find_low_bit_projection(node, 0)
               ? kit::Refusal()
               : "takes constant weights of 4 or 8 bits, in blocks of 16 to 256, without g_idx, for float32 or float16";
  };
  const auto create = [](kit::Node node, void* /*backend*/) {
    return create_linear(node, {find_low_bit_projection(node, 0).value()});
  };
  registry.kernel({domain, op}, {.supports = supports, .create = create});
}

}  // namespace tenon::cpu
