// Packs floating-point weights.
#include "gemm/weights.hpp"

#include <algorithm>
#include <vector>

#include "base/arithmetic.hpp"
#include "layouts/widened.hpp"

namespace tenon::cpu {
namespace {

/// A slab as float32, in `floats` if it has to be widened.
MatrixView floats_of(const ConstantMatrix& matrix, const Slab& slab, std::vector<float>& floats) {
  MatrixView view =
      matrix.is_transposed ? MatrixView{slab.data, 1, matrix.depth} : MatrixView{slab.data, matrix.columns, 1};
  if (matrix.tensor.dtype() == DType::float32) {
    return view;
  }
  floats.resize(slab.rows * slab.columns);
  widen(matrix.tensor.dtype(), slab.data, floats.data(), std::ssize(floats));
  view.data = reinterpret_cast<const std::byte*>(floats.data());
  return view;
}

/// Panels of float32, or of bfloat16 pairs.
class FloatWeights final : public Weights {
 public:
  FloatWeights(const ConstantMatrix& matrix, bool has_pairs)
      : terms_(has_pairs ? pairs_in(matrix.depth) : matrix.depth),
        buffer_(allocate_weights(packed_size(terms_, matrix.columns) * sizeof(float))) {
    consume_in_slabs(matrix, [&](const Slab& slab) {
      std::vector<float> floats;
      float* const target = panel(slab.first_column) + slab.first_row / (has_pairs ? 2 : 1) * width_;
      (has_pairs ? pack_bfloat16_panels : pack_panels)(floats_of(matrix, slab, floats), slab.rows, slab.columns, target,
                                                       terms_ * width_);
    });
  }

  void multiply(const Gemm& gemm, std::int64_t first_column) const override {
    multiply_panels(gemm, packed_panels(panel(0), terms_, width_), first_column);
  }

  float* panel(std::int64_t column) const { return reinterpret_cast<float*>(buffer_.get()) + column * terms_; }

 private:
  std::int64_t width_ = gemm_format().panel_width;
  std::int64_t terms_;
  WeightBuffer buffer_;
};

std::shared_ptr<const FloatWeights> share_float_weights(const ConstantMatrix& matrix, bool has_pairs) {
  WeightKey key = key_of(matrix);
  key.back() = has_pairs ? 1 : 0;
  return std::static_pointer_cast<const FloatWeights>(
      share_weights(key, [&] { return std::make_shared<FloatWeights>(matrix, has_pairs); }));
}

}  // namespace

void consume_in_slabs(const ConstantMatrix& matrix, const std::function<void(const Slab&)>& visit) {
  constexpr std::int64_t slab_bytes = std::int64_t{1} << 20;
  const std::int64_t element_bytes = bits_of(matrix.tensor.dtype()) / 8;
  const std::int64_t lines = matrix.is_transposed ? matrix.columns : matrix.depth;
  const std::int64_t line_bytes = (matrix.is_transposed ? matrix.depth : matrix.columns) * element_bytes;
  const std::int64_t step = round_up(divide_up(slab_bytes, line_bytes), gemm_format().panel_width);
  const std::byte* const data = matrix.node.constant_unaligned(matrix.tensor);
  matrix.node.host().parallel_for(divide_up(lines, step), [&](std::int64_t index, int /*worker*/) {
    const std::int64_t first = index * step;
    const std::int64_t count = std::min(step, lines - first);
    const std::int64_t offset = matrix.first_element * element_bytes + first * line_bytes;
    visit(matrix.is_transposed ? Slab{data + offset, 0, matrix.depth, first, count}
                               : Slab{data + offset, first, count, 0, matrix.columns});
    matrix.node.evict(matrix.tensor, offset, count * line_bytes);
  });
}

WeightKey key_of(const ConstantMatrix& matrix) {
  const auto address = reinterpret_cast<std::uintptr_t>(matrix.node.constant_unaligned(matrix.tensor));
  const auto form = 2 * static_cast<std::uintptr_t>(matrix.tensor.dtype()) + (matrix.is_transposed ? 1 : 0);
  return {reinterpret_cast<std::uintptr_t>(matrix.node.host().raw()),
          address + byte_size(matrix.tensor.dtype(), matrix.first_element), form,
          static_cast<std::uintptr_t>(matrix.depth), static_cast<std::uintptr_t>(matrix.columns)};
}

std::shared_ptr<const Weights> pack_float_weights(const ConstantMatrix& matrix) {
  return share_float_weights(matrix, false);
}

std::shared_ptr<const Weights> pack_bfloat16_weights(const ConstantMatrix& matrix) {
  return share_float_weights(matrix, true);
}

std::shared_ptr<const float> pack_float_panels(const ConstantMatrix& matrix, DType type) {
  const std::shared_ptr<const FloatWeights> weights = share_float_weights(matrix, type == DType::bfloat16);
  return {weights, weights->panel(0)};
}

}  // namespace tenon::cpu
