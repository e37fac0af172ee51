// Convolution as one GEMM per group, whose rows are windows that are read where they lie. Only windows of very few
// channels are unrolled, a task's worth at a time, which is known as im2col.
#pragma once

#include <functional>
#include <optional>

#include "base/scratch.hpp"
#include "ops/convolution/method.hpp"
#include "ops/convolution/padded_copy.hpp"

namespace tenon::cpu::convolution {

/// Serves any Conv. Floats are packed as [groups][panels][taps][group inputs][panel width], and bfloat16 likewise with
/// a pair of inputs in the place of each. That needs an even number of them, unless the method `copies_input`.
class Direct final : public Method {
 public:
  /// Part of the output, and where it goes.
  struct Block {
    Range pixels;  ///< Counted through the whole batch.
    Range strips;  ///< Of as many channels as a GEMM's tile is wide, counted through all the groups.
    /// Both point at the block's first pixel and channel.
    Source addend;
    Target output;
    std::int64_t stride;
  };

  /// With fewer channels, a tap is too short a piece of a row to look up on its own.
  static constexpr std::int64_t few_channels = 8;

  explicit Direct(const Problem& problem);

  /// Whether the method first copies the input, and so reads either layout at the same cost.
  static bool copies_input(const Problem& problem);

  /// Whether this method is the problem's, and takes an addend and an output that are stored quantized...
  static bool writes_quantized(const Problem& problem);
  /// ...and an input too.
  static bool reads_quantized(const Problem& problem) { return writes_quantized(problem) && !copies_input(problem); }

  Packing packing() const override;
  std::int64_t packed_floats() const override { return problem_.groups * group_words(); }
  void pack(kit::Host host, const Filter& filter, float* packed) const override;

  DType input_type() const override { return copy_ ? DType::float32 : problem_.input_type; }
  bool writes(DType dtype) const override { return dtype != DType::int32 || left_type_ == DType::uint8; }
  std::size_t scratch_bytes() const override { return scratch_.bytes(); }
  void run(kit::Host host, const Operands& operands) const override;

  Range all_strips() const { return {0, problem_.groups * group_strips_}; }
  /// `run` in two steps, for a caller that divides the work itself. The first gives the operands for the second.
  Operands begin(kit::Host host, Operands operands) const;
  void compute(const Operands& operands, const Block& block, int worker) const;
  /// Computes only the pixels that another method has left.
  void run_rest(kit::Host host, const Operands& operands, const std::function<bool(std::int64_t pixel)>& is_done) const;

 private:
  void divide_into_tasks();
  void plan_scratch();
  /// A word is a float, a pair of bfloat16 or a group of four int8.
  std::int64_t group_words() const { return round_up(problem_.group_outputs(), panel_width_) * terms_; }
  std::int64_t first_channel(std::int64_t strip) const;
  void locate_windows(const Operands& operands, Range pixels, const std::byte** table) const;
  void unroll_windows(const Operands& operands, Range pixels, std::byte* rows) const;
  std::int64_t unrolled_bytes() const;  ///< From one such row to the next.
  void multiply_groups(const Operands& operands, const Block& block, Gemm gemm) const;

  Problem problem_;
  GemmFormat format_ = gemm_format();
  std::int64_t panel_width_;  ///< A group's only panel is no wider than it needs to be.
  std::int64_t group_strips_;
  std::optional<PaddedCopy> copy_;
  Windows windows_;  ///< On the copy, if there is one. Its taps are the pieces of a window.
  std::int64_t pixels_;
  DType left_type_;
  std::int64_t depth_ = 0;  ///< Of each piece of a row of the GEMM.
  std::int64_t terms_ = 0;  ///< The words in a column of weights.
  bool gathers_ = false;
  bool converts_ = false;
  bool unrolls_ = false;
  std::int64_t piece_bytes_ = 0;  ///< Of a row of a window on the copy.
  std::int64_t row_parts_ = 1;
  std::int64_t strip_parts_ = 1;
  std::int64_t task_rows_ = 0;

  ScratchPlan scratch_;
  ScratchArray<std::byte> padding_pixel_;
  ScratchArray<const std::byte*> tables_;
  ScratchArray<std::byte> unrolled_;
  ScratchArray<std::byte> copy_scratch_;
  ScratchArray<std::byte> converted_;  ///< The whole input if it is copied or gathered, else a task's for each worker.
};

}  // namespace tenon::cpu::convolution
