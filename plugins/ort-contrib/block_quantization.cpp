#include "block_quantization.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "float_elements.hpp"

namespace tenon::ort_contrib {
namespace {

/// Loops of a fixed length are what the compiler turns into vector code, so `count` is a multiple of it.
float dot_of_blocks(const float* left, const float* right, std::int64_t count) {
  std::array<float, smallest_block> sums{};
  for (std::int64_t first = 0; first < count; first += smallest_block) {
#pragma GCC unroll 16
    for (std::int64_t lane = 0; lane < smallest_block; ++lane) {
      sums[lane] += left[first + lane] * right[first + lane];
    }
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// The scratch holds the input as float32, and then one column of weights for each thread. Each is padded with zeros.
class PreparedPackedMatmul final : public kit::Prepared {
 public:
  PreparedPackedMatmul(const kit::Preparation& preparation, PackedMatmul matmul)
      : matmul_(std::move(matmul)),
        rows_(preparation.input(0).count() / matmul_.depth),
        pitch_((matmul_.depth + smallest_block - 1) / smallest_block * smallest_block) {
    preparation.request_scratch((rows_ + preparation.host().thread_count()) * pitch_ * sizeof(float));
  }

  void run(const kit::Call& call) const override {
    const std::int64_t depth = matmul_.depth;
    auto* const inputs = call.scratch<float>();
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t step = 0; step < pitch_; ++step) {
        inputs[(row * pitch_) + step] = step < depth ? float_element(call.input(0), (row * depth) + step) : 0;
      }
    }
    const kit::Tensor biases = matmul_.bias_input ? call.input(*matmul_.bias_input) : kit::Tensor();
    const std::int64_t grain = (std::int64_t{1} << 16) / (rows_ * pitch_);
    call.host().parallel_ranges(matmul_.columns, grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      float* const weights = inputs + ((rows_ + worker) * pitch_);
      for (std::int64_t column = begin; column < end; ++column) {
        matmul_.expand(call, column, weights);
        std::fill(weights + depth, weights + pitch_, 0.0F);
        const float bias = biases ? float_element(biases, column) : 0;
        for (std::int64_t row = 0; row < rows_; ++row) {
          set_float_element(call.output(), (row * matmul_.columns) + column,
                            dot_of_blocks(inputs + (row * pitch_), weights, pitch_) + bias);
        }
      }
    });
  }

 private:
  PackedMatmul matmul_;
  std::int64_t rows_;
  std::int64_t pitch_;
};

}  // namespace

void require_size_attribute(kit::Node node, const char* name) {
  constexpr std::int64_t largest = std::int64_t{1} << 30;
  if (node.integer(name) < 1 || node.integer(name) > largest) {
    kit::invalid(name, " must be from 1 to ", largest, ", got ", node.integer(name));
  }
}

void require_block_size(kit::Node node) {
  require_size_attribute(node, "block_size");
  const std::int64_t size = node.integer("block_size");
  if (size < smallest_block || !std::has_single_bit(static_cast<std::uint64_t>(size))) {
    kit::invalid("block_size must be a power of 2 from 16 up, got ", size);
  }
}

kit::Dim element_count(const kit::Rule& rule, std::size_t operand) {
  kit::Dim count = rule.number(1);
  for (const kit::Dim& size : rule.shape(operand)) {
    count *= size;
  }
  return count;
}

std::unique_ptr<kit::Prepared> prepare_packed_matmul(const kit::Preparation& preparation, PackedMatmul matmul) {
  return std::make_unique<PreparedPackedMatmul>(preparation, std::move(matmul));
}

}  // namespace tenon::ort_contrib
