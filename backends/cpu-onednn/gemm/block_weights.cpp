// Brings a BlockMatrix into BlockPanels.
#include "gemm/block_weights.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "gemm/block_dots.hpp"
#include "gemm/block_panels.hpp"
#include "gemm/packing.hpp"
#include "layouts/widened.hpp"
#include "tenon/kit/half.hpp"

namespace tenon::cpu {
namespace {

/// The narrowest type that holds all the values exactly. A model that was trained in 16 bits tends to have such scales.
DType narrowest_float_type(const std::vector<float>& values) {
  std::uint32_t used_bits = 0;
  for (const float value : values) {
    used_bits |= std::bit_cast<std::uint32_t>(value);
  }
  if ((used_bits & 0xFFFFU) == 0) {
    return DType::bfloat16;
  }
  if ((used_bits & 0x1FFFU) != 0) {
    return DType::float32;
  }
  std::vector<float> rounded(values.size());
  round_to_float16(values.data(), rounded.data(), std::ssize(values));
  // Without conversion instructions, Highway does not widen an infinity.
  const bool fits = rounded == values && std::ranges::none_of(values, [](float value) { return std::isinf(value); });
  return fits ? DType::float16 : DType::float32;
}

void store_parameters(const float* values, std::int64_t count, DType type, std::byte* target) {
  auto* const halves = reinterpret_cast<std::uint16_t*>(target);
  if (type == DType::float32) {
    std::memcpy(target, values, count * sizeof(float));
  } else if (type == DType::float16) {
    std::transform(values, values + count, halves, [](float value) { return kit::Float16(value).bits; });
  } else {
    std::transform(values, values + count, halves,
                   [](float value) { return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16U); });
  }
}

/// Exchanges the bits under the mask with those that lie `distance` higher.
constexpr std::uint32_t delta_swap(std::uint32_t word, std::uint32_t mask, unsigned distance) {
  const std::uint32_t difference = (word ^ (word >> distance)) & mask;
  return word ^ difference ^ (difference << distance);
}

/// Deals the integers of each word out to its bytes, as BlockPanels has them. The words travel as floats, since that is
/// what `pack_panels` transposes.
void store_integers(const BlockMatrix& matrix, const float* words, std::int64_t count, std::byte* target) {
  const auto store = [&](auto deal) {
    std::transform(words, words + count, reinterpret_cast<std::uint32_t*>(target),
                   [&](float word) { return deal(std::bit_cast<std::uint32_t>(word)); });
  };
  const auto deal_nibbles = [](std::uint32_t word) { return delta_swap(delta_swap(word, 0xFF00, 8), 0x00F000F0, 4); };
  if (matrix.bits == 8) {
    store([](std::uint32_t word) { return word; });
  } else if (matrix.bits == 2) {
    store([](std::uint32_t word) { return delta_swap(delta_swap(word, 0xF0F0, 12), 0x00CC00CC, 6); });
  } else if (matrix.is_high_nibble_first) {
    store([&](std::uint32_t word) { return deal_nibbles(delta_swap(word, 0x0F0F0F0F, 4)); });
  } else {
    store(deal_nibbles);
  }
}

class BlockWeights final : public Weights {
 public:
  BlockWeights(const BlockMatrix& matrix, kit::Host host)
      : panels_{.width = gemm_format().panel_width,
                .bits = matrix.bits,
                .block = matrix.block,
                .blocks = matrix.blocks(),
                .scale_type = narrowest_float_type(matrix.scales),
                .zero_point_type = has_zero_points(matrix) ? narrowest_float_type(matrix.zero_points) : DType::none,
                .codebook = matrix.codebook} {
    constexpr std::int64_t bytes_per_thread = 32768;
    const std::int64_t count = divide_up(matrix.columns, panels_.width);
    const std::int64_t panel_bytes = panels_.blocks * panels_.record_bytes();
    buffer_ = allocate_weights(count * panel_bytes);
    panels_.data = buffer_.get();
    host.parallel_ranges(count, bytes_per_thread / panel_bytes, [&](std::int64_t begin, std::int64_t end, int) {
      std::vector<float> transposed(panels_.blocks * block_words() * panels_.width);
      for (std::int64_t panel = begin; panel < end; ++panel) {
        pack_panel(matrix, panel * panels_.width, transposed.data(), buffer_.get() + panel * panel_bytes);
      }
    });
  }

  void multiply(const Gemm& gemm, std::int64_t first_column) const override {
    (gemm.left.is_quantized() ? multiply_block_rows : multiply_dequantized)(gemm, panels_, first_column);
  }

  std::int64_t streamed_panels() const override { return 1; }

 private:
  static bool has_zero_points(const BlockMatrix& matrix) {
    return std::ranges::count(matrix.zero_points, 1 << (matrix.bits - 1)) < std::ssize(matrix.zero_points);
  }

  std::int64_t block_words() const { return panels_.block * panels_.bits / 32; }

  void pack_panel(const BlockMatrix& matrix, std::int64_t column, float* transposed, std::byte* panel) const {
    const std::int64_t width = panels_.width;
    const std::int64_t blocks = panels_.blocks;
    // Transposes an array that has `rows` words for each block, and hands each record its share.
    const auto distribute = [&](const void* source, std::int64_t stride, std::int64_t rows, const auto& store) {
      pack_panels(MatrixView{static_cast<const std::byte*>(source), 1, stride}.from(0, column), blocks * rows,
                  std::min(width, matrix.columns - column), transposed, 0);
      for (std::int64_t block = 0, step = panels_.record_bytes(); block < blocks; ++block) {
        store(transposed + block * rows * width, panel + block * step);
      }
    };
    distribute(matrix.scales.data(), blocks, 1, [&](const float* values, std::byte* record) {
      store_parameters(values, width, panels_.scale_type, record);
    });
    if (panels_.zero_point_type != DType::none) {
      distribute(matrix.zero_points.data(), blocks, 1, [&](const float* values, std::byte* record) {
        store_parameters(values, width, panels_.zero_point_type, record + panels_.scale_bytes());
      });
    }
    distribute(matrix.integers, matrix.column_bytes() / 4, block_words(), [&](const float* words, std::byte* record) {
      store_integers(matrix, words, block_words() * width, record + panels_.parameter_bytes());
    });
  }

  BlockPanels panels_;
  WeightBuffer buffer_;
};

}  // namespace

std::unique_ptr<Weights> pack_block_weights(const BlockMatrix& matrix, kit::Host host) {
  return std::make_unique<BlockWeights>(matrix, host);
}

}  // namespace tenon::cpu
