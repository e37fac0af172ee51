// What a linear layer does with its input and its outputs, whichever library multiplies.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/scratch.hpp"
#include "int8/layout.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/linear.hpp"

namespace tenon::cpu {

/// Names the layouts of the node's operands, and brings its first input into the form that is multiplied.
class LinearOperands {
 public:
  LinearOperands(const kit::Preparation& node, const Projection& first, const KernelChoice& choice,
                 ScratchPlan& scratch);

  std::int64_t rows() const { return rows_; }
  /// Between the rows of the left operand. A row of bfloat16 is padded with a zero to an even length.
  std::int64_t left_stride() const { return left_stride_; }
  /// Floats, bfloat16, uint8 with its scale, or BlockRows.
  Source left(const kit::Call& call) const;

  /// The type in which an output is stored.
  DType output_type(kit::Tensor output) const {
    return first_.narrows_output ? DType::bfloat16 : computed_type(output.dtype());
  }
  Target output(const kit::Call& call, std::size_t index, const Projection& projection) const {
    const kit::Tensor output = call.output(index);
    return {output.data(), output_type(output), projection.output_quantization.value_or(Quantization())};
  }
  static Source addend(const kit::Call& call, const Projection& projection) {
    return projection.addend_input ? values_of(call.input(*projection.addend_input)) : nullptr;
  }

 private:
  void name_layouts(const kit::Preparation& node, bool keeps_bfloat16) const;
  const float* reorder(const kit::Call& call, const float* values) const;
  Source convert(const kit::Call& call, const Source& values) const;

  const Projection& first_;
  std::int64_t depth_ = first_.depth;
  std::int64_t rows_;
  std::optional<BlockRows> blocks_;
  DType left_type_;
  std::int64_t left_stride_;
  bool converts_;
  bool reads_quantized_layout_ = false;
  ScratchArray<float> reordered_;
  ScratchArray<std::byte> converted_;
};

std::unique_ptr<kit::Kernel> create_highway_linear(kit::Node node, std::vector<Projection> projections,
                                                   const KernelChoice& choice);
/// Null if oneDNN has no fast code for these weights. It lays them out for `rows` rows.
std::unique_ptr<kit::Kernel> create_onednn_linear(kit::Node node, const std::vector<Projection>& projections,
                                                  const KernelChoice& choice, std::int64_t rows);

}  // namespace tenon::cpu
