// Divides an epilogue between a primitive's post-ops and a pass of our own over its results.
#pragma once

#include <cstdint>

#include "gemm/epilogue.hpp"
#include "onednn/descriptors.hpp"

namespace tenon::cpu::onednn {

/// The post-ops take the steps from the start of the epilogue for as long as oneDNN gives the operators' results. Its
/// Clip and HardSigmoid lose NaN, its Gelu turns infinity into NaN, and it quantizes by a reciprocal, which breaks ties
/// the wrong way.
class PostOps {
 public:
  /// Appends to the attributes. Sums that are known to be finite, as those of integers are, can take more post-ops.
  PostOps(Attributes& attributes, const Epilogue& epilogue, bool has_addend, bool has_finite_sums = false);

  /// Whether the primitive adds the addend, which must then lie in its output before it runs.
  bool adds_to_output() const { return adds_to_output_; }
  /// Whether the primitive's results are those of the whole epilogue...
  bool is_complete() const { return rest_.is_empty(); }
  /// ...or lack only a clamp, which may as well come after they are rounded to bfloat16.
  bool leaves_at_most_a_clamp() const { return !rest_.requantization && !rest_.needs_finish(); }

  /// Takes the primitive's results through the other steps to the output, which they may be. No operand has gaps.
  void finish(kit::Host host, Source results, Source addend, Target output, std::int64_t rows,
              std::int64_t columns) const;

 private:
  void finish_block(Source results, Source addend, Target output, std::int64_t count, std::int64_t column) const;

  Epilogue rest_;
  bool has_addend_;
  bool adds_to_output_ = false;
  Loop clip_ = float_loop("Clip");
};

}  // namespace tenon::cpu::onednn
