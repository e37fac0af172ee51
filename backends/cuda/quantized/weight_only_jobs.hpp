// Floats times weights of 2, 4 or 8 bits, which stay packed as their file has them.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/fault.hpp"
#include "quantized/codes.hpp"
#include "tenon/kit/codebooks.hpp"

namespace tenon::cuda {

/// The weights that a thread takes at once. They never span two blocks.
inline constexpr int octet_size = 8;

struct Octet {
  float values[octet_size];
};

/// The weights of MatMulNBits or of MatMulBnb4, with a row for each column of the product. Their codes are numbered
/// as they are stored, and each block of that numbering has a scale.
struct PackedWeights {
  std::int64_t depth;
  std::int64_t row_stride;
  std::int64_t step_stride;
  int block_shift;
  /// MatMulBnb4 looks its codes up, has no zero points, and has the first code of a byte in its high half.
  bool has_codebook;
  /// Whether each row is whole octets that `octet` can load.
  bool is_regular;
  std::int64_t blocks;  ///< Of a row of MatMulNBits.
  std::int64_t zero_points_per_row;
  kit::Codebook codebook;
  Codes codes;
  Source scales;
  Source zero_points;
  /// GPTQ may quantize the steps in another order, and then names the block of each.
  const std::int32_t* block_of_step;
  Fault* fault;

  TENON_HOST_DEVICE float zero_point(std::int64_t row, std::int64_t block) const {
    if (zero_points.data == nullptr) {
      return static_cast<float>(1 << (codes.bits - 1));
    }
    const std::int64_t index = row * zero_points_per_row + block;
    return zero_points.dtype == DType::uint8 ? static_cast<float>(Codes{zero_points, codes.bits, false}[index])
                                             : zero_points.as_float(index);
  }

  TENON_HOST_DEVICE float at(std::int64_t row, std::int64_t step) const {
    const std::int64_t position = row * row_stride + step * step_stride;
    if (has_codebook) {
      return codebook[codes[position ^ 1]] * scales.as_float(position >> block_shift);
    }
    const std::int64_t block = block_of_step != nullptr ? block_of_step[step] : step >> block_shift;
    if (block < 0 || block >= blocks) {
      fault->raise(Fault::index_out_of_range, block, blocks);
      return 0;
    }
    return (static_cast<float>(codes[position]) - zero_point(row, block)) * scales.as_float(row * blocks + block);
  }

  /// `levels` holds the codebook.
  TENON_HOST_DEVICE Octet octet(std::int64_t row, std::int64_t step, const float* levels) const {
    const std::int64_t position = row * row_stride + step;
    const float scale = scales.as_float(position >> block_shift);
    const int bits = codes.bits;
    // Four codes in each half.
    std::uint32_t halves[2];
    if (bits == 8) {
      const auto word = codes.source.as<std::uint64_t>(position >> 3);
      halves[0] = static_cast<std::uint32_t>(word);
      halves[1] = static_cast<std::uint32_t>(word >> 32U);
    } else {
      halves[0] =
          bits == 4 ? codes.source.as<std::uint32_t>(position >> 3) : codes.source.as<std::uint16_t>(position >> 3);
      halves[1] = halves[0] >> (4 * bits);
    }
    const auto code = [&](int index) { return (halves[index / 4] >> (index % 4 * bits)) & ((1U << bits) - 1); };
    Octet weights{};
    if (has_codebook) {
      for (int index = 0; index < octet_size; ++index) {
        weights.values[index] = levels[code(index ^ 1)] * scale;
      }
      return weights;
    }
    // A code in the mantissa of 2^23 is a float at the full rate of arithmetic, which a conversion is not.
    constexpr float carrier = 0x1p23F;
    const float zero = zero_point(row, step >> block_shift);
    for (int index = 0; index < octet_size; ++index) {
      const float level = std::bit_cast<float>(std::bit_cast<std::uint32_t>(carrier) | code(index)) - carrier;
      weights.values[index] = (level - zero) * scale;
    }
    return weights;
  }
};

/// Eight elements that are loaded or stored 16 bytes at a time.
template <typename T>
struct alignas(16) StoredOctet {
  T values[octet_size];
};

template <typename T>
TENON_HOST_DEVICE Octet load_octet(Source source, std::int64_t index) {
  const auto stored = source.as<StoredOctet<T>>(index);
  Octet octet{};
  for (int element = 0; element < octet_size; ++element) {
    octet.values[element] = widened(stored.values[element]);
  }
  return octet;
}

template <typename Narrow>
TENON_HOST_DEVICE void store_octet(Target target, std::int64_t index, const Octet& octet, const Narrow& narrow) {
  StoredOctet<decltype(narrow(0.0F))> stored{};
  for (int element = 0; element < octet_size; ++element) {
    stored.values[element] = narrow(octet.values[element]);
  }
  target.put(index, stored);
}

/// The product for a few rows of input, as in a decoding step. A team takes one row and a few columns, so that each
/// load of the input serves several weights. The teams of a column are neighbours, and share its weights in the cache.
struct PackedGemvJob {
  static constexpr const char* name = "the packed matrix-vector kernel";
  static constexpr int most_lanes = 256;
  static constexpr int columns_per_team = 4;

  std::int64_t count;
  Divisor rows;
  std::int64_t columns;
  PackedWeights weights;
  Source input;
  Source bias;
  Target result;

  struct Sums {
    float values[columns_per_team];
  };

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const Divisor::Split place = rows.split(item);
    const std::int64_t first = place.quotient * columns_per_team;
    if (weights.has_codebook) {
      team.each([&](int lane) {
        if (lane < static_cast<int>(weights.codebook.size())) {
          team.shared[lane] = weights.codebook[lane];
        }
      });
    }
    const auto part = [&](int lane) {
      Sums own{};
      for (std::int64_t step = lane * octet_size; step < weights.depth; step += team.lanes * octet_size) {
        const Octet factors = input_octet((place.remainder * weights.depth + step) >> 3);
        for (int column = 0; column < columns_per_team; ++column) {
          const Octet octet = weights.octet(smaller(first + column, columns - 1), step, team.shared);
          for (int index = 0; index < octet_size; ++index) {
            own.values[column] += octet.values[index] * factors.values[index];
          }
        }
      }
      return own;
    };
    const Sums sums = team.reduce(part, [](Sums x, const Sums& y) {
      for (int column = 0; column < columns_per_team; ++column) {
        x.values[column] += y.values[column];
      }
      return x;
    });
    team.each([&](int lane) {
      // Indexing the sums by the lane would move them out of registers.
      for (int column = 0; column < columns_per_team; ++column) {
        if (lane == column && first + column < columns) {
          result.set_float(place.remainder * columns + first + column,
                           sums.values[column] + (bias.data != nullptr ? bias.as_float(first + column) : 0));
        }
      }
    });
  }

  TENON_HOST_DEVICE Octet input_octet(std::int64_t index) const {
    if (input.dtype == DType::float32) {
      return load_octet<float>(input, index);
    }
    return input.dtype == DType::float16 ? load_octet<kit::Float16>(input, index)
                                         : load_octet<kit::BFloat16>(input, index);
  }
};

/// Expands some rows of the weights for cuBLASLt. A position is an octet of regular weights, and else one weight.
struct ExpandWeightsJob {
  static constexpr const char* name = "the weight expansion kernel";

  std::int64_t count;
  Divisor per_row;
  std::int64_t first_row;
  PackedWeights weights;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [row, along] = per_row.split(position);
    if (!weights.is_regular) {
      return result.set_float(position, weights.at(first_row + row, along));
    }
    const Octet octet = weights.octet(first_row + row, along * octet_size, weights.codebook.data());
    if (result.dtype == DType::float32) {
      store_octet(result, position, octet, [](float value) { return value; });
    } else if (result.dtype == DType::float16) {
      store_octet(result, position, octet, [](float value) { return to_float16(value); });
    } else {
      store_octet(result, position, octet, [](float value) { return to_bfloat16(value); });
    }
  }
};

}  // namespace tenon::cuda
