// Looks embeddings up in the packed weights of the matmul that they are tied to.
#include <array>
#include <bit>

#include "base/indices.hpp"
#include "gemm/weights.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul_choice.hpp"
#include "tenon/kit/half.hpp"

namespace tenon::cpu {
namespace {

class ColumnGather final : public kit::Kernel {
 public:
  ColumnGather(kit::Node node, kit::Tensor matrix, DType packed_type)
      : depth_(matrix.size(0)),
        columns_(matrix.size(1)),
        has_pairs_(packed_type == DType::bfloat16),
        panels_(pack_float_panels({node, matrix, depth_, columns_}, packed_type)) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    // A float16 that was rounded to bfloat16 may have left its type's range.
    (has_pairs_ ? compute_in_float32 : use_widened_layout)(node);
    return kit::prepared([this](const kit::Call& call) { gather(call); });
  }

 private:
  void gather(const kit::Call& call) const {
    constexpr std::int64_t elements_per_thread = 2048;
    const kit::Tensor indices = call.input(0);
    const auto index_at = indices.dtype() == DType::int32 ? read_index<std::int32_t> : read_index<std::int64_t>;
    const auto copy_columns = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      float* target = call.output().data<float>() + begin * depth_;
      for (std::int64_t position = begin; position < end; ++position, target += depth_) {
        copy_column(index_at(indices.data(), position, 0, columns_), target);
      }
    };
    call.host().parallel_ranges(indices.count(), elements_per_thread / depth_, copy_columns);
  }

  void copy_column(std::int64_t column, float* target) const {
    const std::int64_t terms = has_pairs_ ? pairs_in(depth_) : depth_;
    const float* const source = panels_.get() + column / width_ * width_ * terms + column % width_;
    for (std::int64_t row = 0; row < depth_; ++row) {
      target[row] = has_pairs_ ? float{std::bit_cast<std::array<kit::BFloat16, 2>>(source[row / 2 * width_])[row % 2]}
                               : source[row * width_];
    }
  }

  std::int64_t width_ = gemm_format().panel_width;
  std::int64_t depth_;
  std::int64_t columns_;
  bool has_pairs_;
  std::shared_ptr<const float> panels_;
};

}  // namespace

std::unique_ptr<kit::Kernel> create_column_gather(kit::Node node, const Backend& backend, kit::Tensor matrix) {
  const KernelChoice matmul = choose_for_matmul(backend, {matrix.dtype(), 1, matrix.size(1), matrix.size(0)});
  const bool has_pairs = matmul.uses_bfloat16() && gemm_format().has_bfloat16;
  return std::make_unique<ColumnGather>(node, matrix, has_pairs ? DType::bfloat16 : DType::float32);
}

}  // namespace tenon::cpu
