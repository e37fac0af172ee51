// Weight-only quantization: floats times weights of 2, 4 or 8 bits, from com.microsoft's MatMulNBits and MatMulBnb4 or
// from a DequantizeLinear.
#include <algorithm>
#include <numeric>
#include <utility>

#include "gemm/block_weights.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul/linear.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

constexpr const char* contrib_domain = "com.microsoft";

enum class Reading : std::uint8_t { nbits, fp4, nf4, dequantized, transposed };

/// Packs once for all the nodes that read the same constants in the same way, as the branches of a merged decoder do.
/// The constants are the node's inputs in this range.
std::shared_ptr<const void> share_block_weights(kit::Node node, std::size_t first_input, std::size_t end_input,
                                                const BlockMatrix& sizes, Reading reading, std::int64_t stored_block,
                                                const BlockPacker& packer,
                                                const std::function<std::shared_ptr<const void>()>& pack) {
  WeightKey key{reinterpret_cast<std::uintptr_t>(node.host().raw()), static_cast<std::uintptr_t>(sizes.depth),
                static_cast<std::uintptr_t>(sizes.columns),          static_cast<std::uintptr_t>(sizes.bits),
                static_cast<std::uintptr_t>(stored_block),           static_cast<std::uintptr_t>(reading)};
  key[packing_format_entry] = packer.format;
  std::size_t next = 6;
  for (std::size_t index = first_input; index < end_input; ++index, ++next) {
    const kit::Tensor input = node.input(index);
    key[next] = input ? reinterpret_cast<std::uintptr_t>(node.constant_unaligned(input)) : 0;
    key.back() =
        key.back() << 8U | (input ? 2 * static_cast<unsigned>(input.dtype()) + (input.count() > 1 ? 1 : 0) : 0);
  }
  const auto pack_and_evict = [&]() -> std::shared_ptr<const void> {
    std::shared_ptr<const void> packed = pack();
    for (std::size_t index = first_input; index < end_input; ++index) {
      if (node.input(index)) {
        node.evict(node.input(index));
      }
    }
    return packed;
  };
  return share_weights(key, pack_and_evict);
}

namespace nbits {

enum Input : std::uint8_t { activations, weights, scales, zero_points, group_indices, bias };

constexpr std::int64_t int8_accuracy_level = 4;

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

/// The order of the rows in which each block of g_idx is contiguous. It is empty if they already are, and there is none
/// if the blocks differ in size.
std::optional<std::vector<std::int32_t>> row_order(kit::Node node, const BlockMatrix& matrix) {
  const kit::Tensor given = node.input(group_indices);
  if (!given) {
    return std::vector<std::int32_t>();
  }
  if (!given.is_constant() || given.count() < matrix.depth) {
    return std::nullopt;
  }
  const std::span<const std::int32_t> groups = node.constant<std::int32_t>(given);
  std::vector<std::int32_t> order(matrix.depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int32_t row) { return groups[row]; });
  for (std::int64_t position = 0; position < matrix.depth; ++position) {
    if (groups[order[position]] != position / matrix.block) {
      return std::nullopt;
    }
  }
  return std::ranges::is_sorted(order) ? std::vector<std::int32_t>() : order;
}

std::vector<std::byte> reordered(const BlockMatrix& matrix, const std::vector<std::int32_t>& order, kit::Host host) {
  const std::int64_t stride = matrix.column_bytes();
  std::vector<std::byte> integers(matrix.columns * stride);
  host.parallel_ranges(matrix.columns, 64, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t column = begin; column < end; ++column) {
      for (std::int64_t row = 0; row < matrix.depth; ++row) {
        kit::store_packed(&integers[column * stride], row, matrix.bits,
                          kit::load_packed(matrix.integers + column * stride, order[row], matrix.bits));
      }
    }
  });
  return integers;
}

/// Cuts each block into several of `largest_block`, which repeat its scale and zero point.
void split_blocks(BlockMatrix& matrix) {
  const std::int64_t stride = matrix.column_bytes();
  const std::int64_t given = matrix.blocks();
  const std::int64_t parts = std::exchange(matrix.block, largest_block) / largest_block;
  const std::int64_t blocks = matrix.blocks();
  matrix.column_padding = stride - matrix.column_bytes();
  for (std::vector<float>* values : {&matrix.scales, &matrix.zero_points}) {
    std::vector<float> repeated(values->empty() ? 0 : matrix.columns * blocks);
    for (std::int64_t index = 0; index < std::ssize(repeated); ++index) {
      repeated[index] = (*values)[index / blocks * given + index % blocks / parts];
    }
    *values = std::move(repeated);
  }
}

std::shared_ptr<const void> pack(kit::Node node, BlockMatrix matrix, const std::vector<std::int32_t>& order,
                                 const BlockPacker& packer) {
  matrix.integers = node.constant_unaligned(node.input(weights));
  matrix.scales = float_constant(node, node.input(scales));
  matrix.zero_points = read_zero_points(node, matrix);
  std::vector<std::byte> integers;
  if (!order.empty()) {
    integers = reordered(matrix, order, node.host());
    matrix.integers = integers.data();
  }
  if (matrix.block > largest_block) {
    split_blocks(matrix);
  }
  return packer.pack(matrix);
}

std::optional<Projection> find_projection(kit::Node node, std::size_t member) {
  const BlockMatrix sizes{node.integer("K"), node.integer("N"), static_cast<int>(node.integer("bits")),
                          node.integer("block_size")};
  if ((sizes.bits != 2 && sizes.bits != 4 && sizes.bits != 8) || !is_block_size(std::min(sizes.block, largest_block)) ||
      sizes.depth <= 0 || sizes.columns <= 0 || !has_packable_weights(node, sizes)) {
    return std::nullopt;
  }
  std::optional<std::vector<float>> biases = channel_numbers(node, node.input(bias), sizes.columns);
  const std::optional<std::vector<std::int32_t>> order = row_order(node, sizes);
  if (!biases || !order) {
    return std::nullopt;
  }
  LinearInput input;
  if (node.integer("accuracy_level") == int8_accuracy_level) {
    input.blocks = BlockRows{sizes.bits, std::min(sizes.block, largest_block)};
  }
  const auto share = [sizes, member, order = *order](kit::Node owner, const BlockPacker& packer) {
    const kit::Node matmul = kit::member_of(owner, member);
    return share_block_weights(matmul, weights, bias, sizes, Reading::nbits, sizes.block, packer,
                               [&] { return pack(matmul, sizes, order, packer); });
  };
  return Projection{.depth = sizes.depth,
                    .columns = sizes.columns,
                    .pack_blocks = share,
                    .input = input,
                    .bias = node.input(bias) ? std::move(*biases) : std::vector<float>(),
                    .input_order = *order};
}

}  // namespace nbits

namespace bnb4 {

enum Input : std::uint8_t { activations, weights, absmax };

std::shared_ptr<const void> pack(kit::Node node, BlockMatrix matrix, const BlockPacker& packer) {
  const std::vector<float> given = float_constant(node, node.input(absmax));
  const std::int64_t parts = node.integer("block_size") / matrix.block;
  matrix.scales.resize(matrix.columns * matrix.blocks());
  for (std::int64_t index = 0; index < std::ssize(matrix.scales); ++index) {
    matrix.scales[index] = given[index / parts];
  }
  matrix.integers = node.constant_unaligned(node.input(weights));
  matrix.codebook = node.flag("quant_type") ? &kit::nf4_codebook : &kit::fp4_codebook;
  matrix.is_high_nibble_first = true;
  return packer.pack(matrix);
}

/// The file's blocks run on from one column into the next, so they are cut to a size that also divides the depth.
std::optional<Projection> find_projection(kit::Node node, std::size_t member) {
  const std::int64_t depth = node.integer("K");
  const std::int64_t block = node.integer("block_size");
  const BlockMatrix sizes{depth, node.integer("N"), 4, std::gcd(depth, std::gcd(block, largest_block))};
  const auto holds = [&](Input input, std::int64_t per_element) {
    return node.input(input).is_constant() &&
           node.input(input).count() == divide_up(depth * sizes.columns, per_element);
  };
  if (!node.flag("transB") || !is_block_size(sizes.block) || !holds(weights, 2) || !holds(absmax, block)) {
    return std::nullopt;
  }
  const auto share = [sizes, member, block](kit::Node owner, const BlockPacker& packer) {
    const kit::Node matmul = kit::member_of(owner, member);
    return share_block_weights(matmul, weights, absmax + 1, sizes,
                               matmul.flag("quant_type") ? Reading::nf4 : Reading::fp4, block, packer,
                               [&] { return pack(matmul, sizes, packer); });
  };
  return Projection{.depth = depth, .columns = sizes.columns, .pack_blocks = share};
}

}  // namespace bnb4

/// Reads a constant of at most 8 bits as unsigned. One element stands for all, and an omitted constant holds zeros.
auto unsigned_reader(kit::Node node, kit::Tensor constant, DType dtype) {
  const std::byte* const data = constant ? node.constant_unaligned(constant) : nullptr;
  const std::int64_t step = constant && constant.count() > 1 ? 1 : 0;
  const int bits = bits_of(dtype);
  const int flip = is_signed(dtype) ? 1 << (bits - 1) : 0;
  return [=](std::int64_t index) { return (data != nullptr ? kit::load_packed(data, index * step, bits) : 0) ^ flip; };
}

/// Rewrites a DequantizeLinear whose parameters serve the whole matrix, a column, or one block of a column.
std::shared_ptr<const void> pack_dequantized(kit::Node node, BlockMatrix matrix, bool is_transposed, bool is_blockwise,
                                             const BlockPacker& packer) {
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
  matrix.integers = packed.data();
  return packer.pack(matrix);
}

}  // namespace

bool is_block_matmul(kit::Node node) {
  return node && node.domain() == contrib_domain && (node.op() == "MatMulNBits" || node.op() == "MatMulBnb4");
}

std::optional<Projection> find_block_projection(kit::Node node, std::size_t member) {
  if (!is_block_matmul(node) || !is_float32_or_16(node.input(0).dtype())) {
    return std::nullopt;
  }
  return (node.op() == "MatMulNBits" ? nbits::find_projection : bnb4::find_projection)(node, member);
}

std::optional<Projection> find_weight_only_projection(kit::Node dequantizer, std::size_t member, bool is_transposed) {
  constexpr std::int64_t preferred_block = 128;
  const kit::Tensor weights = dequantizer.input(0);
  const std::int64_t column_axis = is_transposed ? 0 : 1;
  const bool is_per_tensor = dequantizer.input(1).count() == 1;
  const std::int64_t block = is_per_tensor ? 0 : dequantizer.integer("block_size");
  if (!is_integer(weights.dtype()) || bits_of(weights.dtype()) > 8 ||
      (!is_per_tensor && (dequantizer.integer("axis") == column_axis ? block != 0 : !is_block_size(block)))) {
    return std::nullopt;
  }
  const std::int64_t depth = weights.size(1 - column_axis);
  const std::int64_t divisor = std::clamp<std::int64_t>(depth & -depth, smallest_block, preferred_block);
  const BlockMatrix sizes{depth, weights.size(column_axis), bits_of(weights.dtype()), block > 0 ? block : divisor};
  const auto pack = [=](kit::Node owner, const BlockPacker& packer) {
    const kit::Node node = owner.member(member);
    return share_block_weights(node, 0, 3, sizes, is_transposed ? Reading::transposed : Reading::dequantized, block,
                               packer, [&] { return pack_dequantized(node, sizes, is_transposed, block > 0, packer); });
  };
  return Projection{.depth = sizes.depth, .columns = sizes.columns, .pack_blocks = pack};
}

void add_block_matmul_kernels(kit::Registry& registry) {
  const auto find = [](kit::Node node) { return find_block_projection(node, 0); };
  registry.kernel({contrib_domain, "MatMulNBits"},
                  linear_steps(find, "takes float32 or 16-bit floats, constant weights, and a g_idx of equal groups"));
  registry.kernel(
      {contrib_domain, "MatMulBnb4"},
      linear_steps(find, "takes float32 or 16-bit floats, constant weights, transB, and a K that 16 divides"));
}

}  // namespace tenon::cpu
