// A depthwise convolution with the convolutions on either side of it, whose wide tensors never leave the cache.
#pragma once

#include <optional>

#include "ops/convolution/depthwise_row.hpp"
#include "ops/convolution/direct.hpp"

namespace tenon::cpu::convolution {

/// Each task rolls down a band of rows: it expands the next few input rows into a ring, convolves them, and projects
/// the result. Where bands would be too short, since each must expand its neighbours' rows as well, tasks take
/// channels instead, and the projection follows as a second step.
class Separable {
 public:
  /// The expansion is ungrouped, the projection is ungrouped and pointwise, and all have two spatial axes. Each
  /// reads the type that the one before it writes.
  struct Problems {
    std::optional<Problem> expansion;
    Problem depthwise;
    std::optional<Problem> projection;
  };
  /// The addend belongs to the last of the convolutions. Only an expansion reads quantized values, and only a
  /// projection writes them.
  struct Tensors {
    Source input;
    LayerWeights expansion;
    LayerWeights depthwise;
    LayerWeights projection;
    Source addend;
    Target output;
    std::byte* scratch;
  };

  explicit Separable(const Problems& problems);

  std::size_t scratch_bytes() const { return scratch_.bytes(); }
  void run(kit::Host host, const Tensors& tensors) const;

 private:
  class Task;

  void divide_into_tasks();

  std::optional<Direct> expansion_;
  Problem depthwise_;
  std::optional<Direct> projection_;
  Quantization projected_quantization_;
  std::int64_t outputs_;
  std::int64_t strip_width_;

  bool projects_in_bands_ = false;
  std::int64_t bands_ = 1;
  std::int64_t slabs_ = 1;
  std::int64_t slab_channels_ = 0;  ///< Of the widest slab.
  std::int64_t step_rows_ = 1;      ///< The output rows between one expansion and the next.
  std::int64_t ring_rows_ = 0;

  ScratchPlan scratch_;
  ScratchArray<SourceRow> source_rows_;
  ScratchArray<std::byte> rings_;
  ScratchArray<std::byte>
      convolved_;  ///< A step's results for each worker, or all of them if the projection comes later.
  ScratchArray<std::byte> expansion_scratch_;
  ScratchArray<std::byte> projection_scratch_;
};

}  // namespace tenon::cpu::convolution
