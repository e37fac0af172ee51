// Rounds or pads the operands of a tile's matmuls, and multiplies them.
#include "ops/attention/staged_matmuls.hpp"

#include <algorithm>
#include <array>

#include "base/scratch.hpp"
#include "gemm/bfloat16.hpp"
#include "gemm/packing.hpp"
#include "onednn/primitive.hpp"
#include "ops/matmul_choice.hpp"

namespace tenon::cpu {
namespace {

class BFloat16MatMuls final : public StagedMatMuls {
 public:
  explicit BFloat16MatMuls(const TileSizes& sizes)
      : sizes_(sizes),
        key_pairs_(pairs_in(sizes.key_features)),
        queries_(plan_.add(key_pairs_ * sizes.width)),
        block_(plan_.add(block_keys * std::max(key_pairs_, pairs_in(sizes.value_features)))),
        weights_(plan_.add(pairs_in(block_keys) * sizes.width)) {}

  std::size_t workspace_bytes() const override { return plan_.bytes(); }

  void load(FloatRows queries, std::byte* workspace) const override {
    pair_rows(queries.data, queries.stride, queries_.in(workspace), queries.stride, sizes_.key_features,
              queries.stride);
  }

  void score(kit::Host /*host*/, const StagedBlock& keys, FloatRows scores, std::byte* workspace) const override {
    float* const pairs = block_.in(workspace);
    std::fill_n(pairs, sizes_.key_features % 2 * keys.count * key_pairs_, 0.0F);
    copy_values({keys.rows.data, keys.rows.row_stride, Target(reinterpret_cast<std::byte*>(pairs), DType::bfloat16),
                 2 * key_pairs_, keys.count, sizes_.key_features});
    loops_.multiply_pairs({keys.count,
                           scores.stride,
                           key_pairs_,
                           {pairs, key_pairs_},
                           {queries_.in(workspace), scores.stride},
                           scores,
                           false,
                           keys.upcoming});
  }

  void mix(kit::Host /*host*/, const StagedBlock& values, FloatRows weights, FloatRows sums,
           std::byte* workspace) const override {
    const std::int64_t features = sizes_.value_features;
    pair_rows(values.rows.data, values.rows.row_stride, block_.in(workspace), features, values.count, features);
    pair_rows(weights.data, weights.stride, weights_.in(workspace), weights.stride, values.count, weights.stride);
    loops_.multiply_pairs({features,
                           weights.stride,
                           pairs_in(values.count),
                           {block_.in(workspace), 1, features},
                           {weights_.in(workspace), weights.stride},
                           sums,
                           true,
                           values.upcoming});
  }

 private:
  const AttentionLoops& loops_ = attention_loops();
  TileSizes sizes_;
  std::int64_t key_pairs_;
  ScratchPlan plan_;
  ScratchArray<float> queries_;
  ScratchArray<float> block_;  ///< The keys, and then the values.
  ScratchArray<float> weights_;
};

/// Each block is padded with zeros, so the primitives do not depend on the number of keys, and a decoder never waits
/// for new ones. They run on the thread of the tile.
class OnednnMatMuls final : public StagedMatMuls {
 public:
  /// Those that score, and those that mix. Each has one for whole tiles, and one for the last.
  using Descriptions = std::array<onednn::PrimitiveDesc, 4>;

  OnednnMatMuls(const TileSizes& sizes, DType dtype, const Descriptions& descriptions) : sizes_(sizes), dtype_(dtype) {
    std::size_t primitive_bytes = 0;
    for (const onednn::PrimitiveDesc& description : descriptions) {
      primitive_bytes = std::max(primitive_bytes, primitives_.emplace_back(description).scratch_bytes());
    }
    const auto add = [&](std::int64_t count) { return plan_.add<std::byte>(byte_size(dtype, count)); };
    queries_ = add(sizes.key_features * sizes.width);
    block_ = add(block_keys * std::max(sizes.key_features, sizes.value_features));
    weights_ = add(block_keys * sizes.width);
    primitive_scratch_ = plan_.add<std::byte>(static_cast<std::int64_t>(primitive_bytes));
  }

  static Descriptions describe(const TileSizes& sizes, DType dtype) {
    using onednn::MemoryDesc;
    const auto multiply = [dtype](const MemoryDesc& left, std::int64_t rows, std::int64_t depth, std::int64_t width,
                                  const onednn::Attributes& attributes) {
      return onednn::PrimitiveDesc::serial_matmul({.source = left,
                                                   .weights = MemoryDesc::row_major({depth, width}, dtype),
                                                   .destination = MemoryDesc::row_major({rows, width}, DType::float32)},
                                                  attributes);
    };
    const MemoryDesc keys = MemoryDesc::row_major({block_keys, sizes.key_features}, dtype);
    const MemoryDesc values({sizes.value_features, block_keys}, dtype, {1, sizes.value_features});
    const onednn::Attributes plain;
    onednn::Attributes adding;
    adding.append_sum();
    return {multiply(keys, block_keys, sizes.key_features, sizes.width, plain),
            multiply(keys, block_keys, sizes.key_features, sizes.last_width, plain),
            multiply(values, sizes.value_features, block_keys, sizes.width, adding),
            multiply(values, sizes.value_features, block_keys, sizes.last_width, adding)};
  }

  std::size_t workspace_bytes() const override { return plan_.bytes(); }

  void load(FloatRows queries, std::byte* workspace) const override {
    copy_values({queries.data, 0, {queries_.in(workspace), dtype_}, 0, 1, sizes_.key_features * queries.stride});
  }

  void score(kit::Host host, const StagedBlock& keys, FloatRows scores, std::byte* workspace) const override {
    stage(keys.rows, keys.count, sizes_.key_features, block_.in(workspace));
    run(host, 0, queries_.in(workspace), scores, workspace);
  }

  void mix(kit::Host host, const StagedBlock& values, FloatRows weights, FloatRows sums,
           std::byte* workspace) const override {
    stage(values.rows, values.count, sizes_.value_features, block_.in(workspace));
    stage({weights.data, weights.stride}, values.count, weights.stride, weights_.in(workspace));
    run(host, 2, weights_.in(workspace), sums, workspace);
  }

 private:
  void stage(StridedFloats rows, std::int64_t count, std::int64_t columns, std::byte* memory) const {
    const Target staged(memory, dtype_);
    copy_values({rows.data, rows.row_stride, staged, columns, count, columns});
    std::fill((staged + count * columns).data, (staged + block_keys * columns).data, std::byte{0});
  }

  void run(kit::Host host, std::size_t first, const std::byte* right, FloatRows result, std::byte* workspace) const {
    primitives_[first + (result.stride == sizes_.width ? 0 : 1)].run(
        host, {{DNNL_ARG_SRC, block_.in(workspace)}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result.data}},
        primitive_scratch_.in(workspace));
  }

  TileSizes sizes_;
  DType dtype_;
  std::vector<onednn::Primitive> primitives_;
  ScratchPlan plan_;
  ScratchArray<std::byte> queries_;
  ScratchArray<std::byte> block_;  ///< The keys, and then the values.
  ScratchArray<std::byte> weights_;
  ScratchArray<std::byte> primitive_scratch_;
};

}  // namespace

std::unique_ptr<StagedMatMuls> make_bfloat16_matmuls(const TileSizes& sizes) {
  return std::make_unique<BFloat16MatMuls>(sizes);
}

std::unique_ptr<StagedMatMuls> make_onednn_matmuls(const TileSizes& sizes, Arithmetic arithmetic) {
  const DType dtype = arithmetic == Arithmetic::bfloat16 ? DType::bfloat16 : DType::float32;
  const OnednnMatMuls::Descriptions descriptions = OnednnMatMuls::describe(sizes, dtype);
  return std::ranges::all_of(descriptions, is_fast) ? std::make_unique<OnednnMatMuls>(sizes, dtype, descriptions)
                                                    : nullptr;
}

}  // namespace tenon::cpu
