// MatMulNBits: a matmul with weights of 2, 4 or 8 bits, which stay packed and are expanded a row at a time.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "graph_building.hpp"
#include "operators.hpp"
#include "tenon/kit/half.hpp"

namespace tenon::ort_contrib {
namespace {

/// The smallest block. Loops of this fixed length are what the compiler turns into vector code.
constexpr std::int64_t lane_count = 16;
constexpr std::int64_t largest_attribute = std::int64_t{1} << 30;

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
  for (const char* name : {"K", "N", "block_size"}) {
    if (node.integer(name) < 1 || node.integer(name) > largest_attribute) {
      kit::invalid(name, " must be from 1 to ", largest_attribute, ", got ", node.integer(name));
    }
  }
  const Packing packing(node);
  if (packing.block_size < lane_count || !std::has_single_bit(static_cast<std::uint64_t>(packing.block_size))) {
    kit::invalid("block_size must be a power of 2 from 16 up, got ", packing.block_size);
  }
  if (packing.bits != 2 && packing.bits != 4 && packing.bits != 8) {
    kit::unsupported("bits must be 2, 4 or 8, got ", packing.bits);
  }
  decline_inputs(node, {{4, "g_idx"}});
  decline_flag(node, "weight_prepacked");
}

/// Files differ in the ranks of these operands, but not in their elements.
void require_count(const kit::Rule& rule, const char* what, std::size_t operand, std::int64_t expected) {
  if (rule.input(operand)) {
    kit::Dim count = rule.number(1);
    for (const kit::Dim& size : rule.shape(operand)) {
      count *= size;
    }
    rule.require_equal(kit::message("the elements of ", what, " and the attributes").c_str(), count, expected);
  }
}

void infer(const kit::Rule& rule) {
  const Packing packing(rule);
  rule.require_equal("the input's last size and K", rule.size(0, -1), packing.inner);
  const bool has_packed_zero_points = rule.input(3) && rule.input(3).dtype() == DType::uint8;
  require_count(rule, "weight", 1, packing.rows * packing.row_bytes());
  require_count(rule, "scales", 2, packing.rows * packing.blocks());
  require_count(rule, "zero_points", 3,
                packing.rows * (has_packed_zero_points ? packing.zero_point_bytes() : packing.blocks()));
  require_count(rule, "bias", 5, packing.rows);
  kit::Shape output = rule.shape(0);
  output.back() = rule.number(packing.rows);
  rule.set_shape(0, output);
}

template <typename T>
float load(kit::Tensor tensor, std::int64_t position) {
  T element{};
  std::memcpy(&element, tensor.data() + (position * sizeof(T)), sizeof(T));
  return element;
}

float read(kit::Tensor tensor, std::int64_t position) {
  switch (tensor.dtype()) {
    case DType::float16: return load<kit::Float16>(tensor, position);
    case DType::bfloat16: return load<kit::BFloat16>(tensor, position);
    default: return load<float>(tensor, position);
  }
}

void write(kit::Tensor tensor, std::int64_t position, float value) {
  switch (tensor.dtype()) {
    case DType::float16: tensor.data<kit::Float16>()[position] = kit::Float16(value); break;
    case DType::bfloat16: tensor.data<kit::BFloat16>()[position] = kit::BFloat16(value); break;
    default: tensor.data<float>()[position] = value;
  }
}

/// Quantized values fill a byte from its lowest bits up.
constexpr float quantized_at(const std::uint8_t* bytes, std::int64_t index, std::int64_t bits) {
  return static_cast<float>((bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1));
}

float zero_point(kit::Tensor zero_points, const Packing& packing, std::int64_t row, std::int64_t block) {
  if (!zero_points) {
    return static_cast<float>(1 << (packing.bits - 1));
  }
  if (zero_points.dtype() == DType::uint8) {
    return quantized_at(zero_points.data<std::uint8_t>() + (row * packing.zero_point_bytes()), block, packing.bits);
  }
  return read(zero_points, (row * packing.blocks()) + block);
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
void expand_row(const kit::Call& call, const Packing& packing, std::int64_t row, float* weights) {
  const std::uint8_t* bytes = call.input(1).data<std::uint8_t>() + (row * packing.row_bytes());
  const std::int64_t blocks = packing.blocks();
  for (std::int64_t block = 0; block < blocks; ++block) {
    const float scale = read(call.input(2), (row * blocks) + block);
    const float zero = zero_point(call.input(3), packing, row, block);
    for (const float* end = weights + packing.block_size; weights != end; weights += lane_count) {
      std::array<float, lane_count> quantized;
#pragma GCC unroll 16
      for (std::int64_t lane = 0; lane < lane_count; lane += 8 / Bits) {
        std::memcpy(&quantized[lane], unpacked_bytes<Bits>[*bytes++].data(), 8 / Bits * sizeof(float));
      }
      for (std::int64_t lane = 0; lane < lane_count; ++lane) {
        weights[lane] = (quantized[lane] - zero) * scale;
      }
    }
  }
}

float dot(const float* left, const float* right, std::int64_t count) {
  std::array<float, lane_count> sums{};
  for (std::int64_t first = 0; first < count; first += lane_count) {
#pragma GCC unroll 16
    for (std::int64_t lane = 0; lane < lane_count; ++lane) {
      sums[lane] += left[first + lane] * right[first + lane];
    }
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// The scratch holds the input as float32, with each row padded by zeros to whole blocks, and then one row of
/// weights for each thread.
template <std::int64_t Bits>
void multiply(const kit::Call& call, const Packing& packing) {
  const std::int64_t tokens = call.input(0).count() / packing.inner;
  const std::int64_t pitch = packing.padded_inner();
  auto* inputs = call.scratch<float>();
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t column = 0; column < pitch; ++column) {
      inputs[(token * pitch) + column] =
          column < packing.inner ? read(call.input(0), (token * packing.inner) + column) : 0;
    }
  }
  const std::int64_t grain = (std::int64_t{1} << 16) / (tokens * pitch);
  call.host().parallel_ranges(packing.rows, grain, [&](std::int64_t begin, std::int64_t end, int worker) {
    float* weights = inputs + ((tokens + worker) * pitch);
    for (std::int64_t row = begin; row < end; ++row) {
      expand_row<Bits>(call, packing, row, weights);
      const float bias = call.input(5) ? read(call.input(5), row) : 0;
      for (std::int64_t token = 0; token < tokens; ++token) {
        write(call.output(), (token * packing.rows) + row, dot(inputs + (token * pitch), weights, pitch) + bias);
      }
    }
  });
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) {
  const Packing packing(preparation);
  const std::int64_t rows = (preparation.input(0).count() / packing.inner) + preparation.host().thread_count();
  preparation.request_scratch(rows * packing.padded_inner() * sizeof(float));
  return kit::prepared([packing](const kit::Call& call) {
    switch (packing.bits) {
      case 2: return multiply<2>(call, packing);
      case 4: return multiply<4>(call, packing);
      default: return multiply<8>(call, packing);
    }
  });
}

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
                   .validator(validate)
                   .rule(infer));
  registry.kernel({domain, "MatMulNBits"}, {.prepare = prepare, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
}

}  // namespace tenon::ort_contrib
