// The constant right operand of a GEMM, packed once for every number of rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/weight_memory.hpp"
#include "gemm/packing.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::cpu {

class Weights {
 public:
  virtual ~Weights() = default;
  /// Multiplies by the columns from `first_column` on, which is the start of a panel.
  virtual void multiply(const Gemm& gemm, std::int64_t first_column) const = 0;
  /// How many panels it reads side by side for a few rows.
  virtual std::int64_t streamed_panels() const { return 4; }
};

/// Floats, or pairs of bfloat16, that are packed in panels of this depth and width, in memory that it does not own.
class FloatPanels final : public Weights {
 public:
  FloatPanels(const float* packed, std::int64_t depth, std::int64_t width)
      : panels_(packed_panels(packed, depth, width)) {}

  void multiply(const Gemm& gemm, std::int64_t first_column) const override {
    multiply_panels(gemm, panels_, first_column);
  }

 private:
  Panels panels_;
};

/// A matrix in a constant of the model.
struct ConstantMatrix {
  kit::Node node;
  kit::Tensor tensor;
  std::int64_t depth;
  std::int64_t columns;
  bool is_transposed = false;  ///< Stored as [columns, depth].
  std::int64_t first_element = 0;
};

/// A part of a ConstantMatrix that is contiguous in its file.
struct Slab {
  const std::byte* data;
  std::int64_t first_row;
  std::int64_t rows;
  std::int64_t first_column;  ///< The start of a panel.
  std::int64_t columns;
};

/// Visits the matrix in slabs on the thread pool, and lets the host page out each one as soon as it has been visited.
void consume_in_slabs(const ConstantMatrix& matrix, const std::function<void(const Slab&)>& visit);

/// For `share_weights`. It holds the element type, so packings of floats and of integers never meet.
WeightKey key_of(const ConstantMatrix& matrix);

/// From float32, float16 or bfloat16. Nodes that read the same matrix share one packing.
std::shared_ptr<const Weights> pack_float_weights(const ConstantMatrix& matrix);
/// The same for a left operand of bfloat16.
std::shared_ptr<const Weights> pack_bfloat16_weights(const ConstantMatrix& matrix);
/// One of those two packings, as [panel][depth][panel_width] floats or [panel][depth / 2][panel_width] pairs.
std::shared_ptr<const float> pack_float_panels(const ConstantMatrix& matrix, DType type = DType::float32);

}  // namespace tenon::cpu
