// BCQFullyConnected: sums x under each plane's signs, then scales and adds the planes of each row.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#include "operators.hpp"
#include "signed_sums.hpp"

namespace tenon::bcq {
namespace {

namespace input = fully_connected;

/// The columns of x that are tabulated at once. A block of planes stays in cache across them.
constexpr std::int64_t batch_columns = 4;
/// About the words of signs, and the rows, that are worth a turn of the pool.
constexpr std::int64_t words_per_turn = 32768;
constexpr std::int64_t rows_per_turn = 2048;

/// How the planes of `binary` fall into blocks.
struct Blocks {
  explicit Blocks(kit::Tensor binary) : planes(binary.size(0)), words(binary.size(1)) {}

  std::int64_t count() const { return (planes + sums.block_planes - 1) / sums.block_planes; }
  std::int64_t block_words() const { return words * sums.block_planes; }

  /// Copies one block out of `binary`, which may lie at any address.
  void interleave(const std::byte* binary, std::int64_t block, std::uint32_t* target) const {
    const std::int64_t first = block * sums.block_planes;
    for (std::int64_t word = 0; word < words; ++word) {
      for (std::int64_t plane = first; plane < first + sums.block_planes; ++plane) {
        std::uint32_t signs = 0;
        if (plane < planes) {
          std::memcpy(&signs, binary + (((plane * words) + word) * sizeof signs), sizeof signs);
        }
        *target++ = signs;
      }
    }
  }

  SignedSums sums = signed_sums();
  std::int64_t planes;
  std::int64_t words;
};

/// Scratch memory holds the tables, the sums and, if `binary` is no constant, one block for each thread.
class PreparedMatmul final : public kit::Prepared {
 public:
  /// `packed` is every block, interleaved, or null.
  PreparedMatmul(const kit::Preparation& node, const std::uint32_t* packed)
      : blocks_(node.input(input::binary)),
        packed_(packed),
        has_relu_(node.text("activation") == "relu"),
        columns_(node.output().size(1)),
        batch_(std::min(columns_, batch_columns)),
        table_floats_(blocks_.words * blocks_.sums.floats_per_word),
        sum_floats_(blocks_.count() * blocks_.sums.block_planes) {
    const std::int64_t spare_words = packed != nullptr ? 0 : node.host().thread_count() * blocks_.block_words();
    node.request_scratch(((batch_ * (table_floats_ + sum_floats_)) + spare_words) * sizeof(float));
    if (packed != nullptr) {
      node.skip_input(input::binary);
    }
  }

  void run(const kit::Call& call) const override {
    const kit::Tensor x = call.input(input::x);
    for (std::int64_t first = 0; first < columns_; first += batch_) {
      const std::int64_t count = std::min(batch_, columns_ - first);
      call.host().parallel_for(x.size(0) > 0 ? count : 0, [&](std::int64_t column, int /*worker*/) {
        blocks_.sums.tabulate(x.data<float>() + first + column, columns_, x.size(0), tables(call, column));
      });
      sum_planes(call, count);
      combine_planes(call, first, count);
    }
  }

 private:
  float* tables(const kit::Call& call, std::int64_t column) const {
    return call.scratch<float>() + (column * table_floats_);
  }
  float* sums(const kit::Call& call, std::int64_t column) const {
    return tables(call, batch_) + (column * sum_floats_);
  }

  const std::uint32_t* signs_of(const kit::Call& call, std::int64_t block, int worker) const {
    if (packed_ != nullptr) {
      return packed_ + (block * blocks_.block_words());
    }
    auto* spare = reinterpret_cast<std::uint32_t*>(sums(call, batch_)) + (worker * blocks_.block_words());
    blocks_.interleave(call.input(input::binary).data(), block, spare);
    return spare;
  }

  void sum_planes(const kit::Call& call, std::int64_t count) const {
    const std::int64_t per_turn = 1 + (words_per_turn / (1 + (count * blocks_.block_words())));
    call.host().parallel_for((blocks_.count() + per_turn - 1) / per_turn, [&](std::int64_t turn, int worker) {
      for (std::int64_t block = turn * per_turn; block < std::min((turn + 1) * per_turn, blocks_.count()); ++block) {
        const std::uint32_t* signs = signs_of(call, block, worker);
        for (std::int64_t column = 0; column < count; ++column) {
          blocks_.sums.sum_block(signs, blocks_.words, tables(call, column),
                                 sums(call, column) + (block * blocks_.sums.block_planes));
        }
      }
    });
  }

  /// W x as it is defined, one weight at a time. Summed by planes, an infinite input under signs that differ would give
  /// NaN, and a huge one could overflow where the weight is small.
  float dot_with_row(const kit::Call& call, std::int64_t first_plane, std::int64_t bits, std::int64_t column) const {
    const kit::Tensor x = call.input(input::x);
    const auto* scales = call.input(input::scales).data<float>();
    float sum = 0;
    for (std::int64_t term = 0; term < x.size(0) && !std::isnan(sum); ++term) {
      float weight = 0;
      for (std::int64_t plane = first_plane; plane < first_plane + bits; ++plane) {
        const bool is_set = ((word_of(call, plane, term / 32) >> (term % 32)) & 1U) != 0;
        weight += is_set ? scales[plane] : -scales[plane];
      }
      sum += weight * x.data<float>()[(term * columns_) + column];
    }
    return sum;
  }

  std::uint32_t word_of(const kit::Call& call, std::int64_t plane, std::int64_t word) const {
    if (packed_ == nullptr) {
      return call.input(input::binary).data<std::uint32_t>()[(plane * blocks_.words) + word];
    }
    const std::int64_t block_planes = blocks_.sums.block_planes;
    return packed_[(plane / block_planes * blocks_.block_words()) + (word * block_planes) + (plane % block_planes)];
  }

  void combine_planes(const kit::Call& call, std::int64_t first, std::int64_t count) const {
    const auto clusters = call.input(input::clusters).elements<const std::int32_t>();
    const auto* scales = call.input(input::scales).data<float>();
    const float* bias = call.input(input::bias) ? call.input(input::bias).data<float>() : nullptr;
    const kit::Tensor y = call.output();
    call.host().parallel_ranges(y.size(0), rows_per_turn / count, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t column = 0; column < count; ++column) {
        const float* plane_sums = sums(call, column);
        float* result = y.data<float>() + first + column;
        for_each_row(clusters, begin, end, [&](std::int64_t row, std::int64_t first_plane, std::int64_t bits) {
          float total = bias != nullptr ? bias[row] : 0;
          for (std::int64_t plane = first_plane; plane < first_plane + bits; ++plane) {
            total += scales[plane] * plane_sums[plane];
          }
          if (!std::isfinite(total)) [[unlikely]] {
            total = (bias != nullptr ? bias[row] : 0) + dot_with_row(call, first_plane, bits, first + column);
          }
          result[row * columns_] = has_relu_ ? std::max(total, 0.0F) : total;
        });
      }
    });
  }

  Blocks blocks_;
  const std::uint32_t* packed_;
  bool has_relu_;
  std::int64_t columns_;
  std::int64_t batch_;
  std::int64_t table_floats_;
  std::int64_t sum_floats_;
};

/// Interleaves constant signs once, for every size of x. They take no more room than in the file.
class FullyConnected final : public kit::Kernel {
 public:
  explicit FullyConnected(kit::Node node) {
    const kit::Tensor binary = node.input(input::binary);
    if (!binary.is_constant() || binary.rank() != 2) {
      return;
    }
    const Blocks blocks(binary);
    const std::byte* signs = node.constant_unaligned(binary);
    packed_.resize(blocks.count() * blocks.block_words());
    node.host().parallel_for(packed_.empty() ? 0 : blocks.count(), [&](std::int64_t block, int /*worker*/) {
      blocks.interleave(signs, block, packed_.data() + (block * blocks.block_words()));
    });
    node.evict(binary);
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    return std::make_unique<PreparedMatmul>(preparation, packed_.empty() ? nullptr : packed_.data());
  }

 private:
  std::vector<std::uint32_t> packed_;
};

}  // namespace

void add_fully_connected_kernel(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* /*backend*/) { return std::make_unique<FullyConnected>(node); };
  registry.kernel({domain, "BCQFullyConnected"}, {.create = create});
}

}  // namespace tenon::bcq
