// Looks embeddings up in the packed weights of the matmul that they are tied to.
#include "base/indices.hpp"
#include "gemm/weights.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"

namespace tenon::cpu {
namespace {

class ColumnGather final : public kit::Kernel {
 public:
  ColumnGather(kit::Node node, kit::Tensor matrix)
      : depth_(matrix.size(0)),
        columns_(matrix.size(1)),
        panels_(pack_float_panels({node, matrix, depth_, columns_})) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    use_widened_layout(node);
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
        const std::int64_t column = index_at(indices.data(), position, 0, columns_);
        const float* const source = panels_.get() + column / width_ * width_ * depth_ + column % width_;
        for (std::int64_t row = 0; row < depth_; ++row) {
          target[row] = source[row * width_];
        }
      }
    };
    call.host().parallel_ranges(indices.count(), elements_per_thread / depth_, copy_columns);
  }

  std::int64_t width_ = gemm_format().panel_width;
  std::int64_t depth_;
  std::int64_t columns_;
  std::shared_ptr<const float> panels_;
};

}  // namespace

std::unique_ptr<kit::Kernel> create_column_gather(kit::Node node, kit::Tensor matrix) {
  return std::make_unique<ColumnGather>(node, matrix);
}

}  // namespace tenon::cpu
