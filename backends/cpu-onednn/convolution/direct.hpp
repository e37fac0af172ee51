// Convolution as one product per group, whose rows are windows that are read where they lie.
#pragma once

#include <optional>
#include <span>

#include "convolution/method.hpp"
#include "convolution/padded_copy.hpp"
#include "convolution/product.hpp"

namespace tenon::cpu::convolution {

/// Serves any Conv. Weights are packed as [groups][panels][taps][group inputs][panel width].
/// Quantised inputs and weights are multiplied as integers, with two or four channels in the place of each float.
class Direct final : public Method {
 public:
  /// Part of the output, and where it goes.
  struct Block {
    Range pixels;  ///< Counted through the whole batch.
    Range panels;  ///< Counted through all the groups.
    /// Both point at the block's first pixel and channel.
    Source addend;
    Target output;
    std::int64_t stride;
  };

  /// With fewer channels, a tap is too short a run of terms to gather on its own.
  static constexpr std::int64_t few_channels = 8;

  explicit Direct(const Problem& problem);

  /// Whether the method first copies the input, and so reads either layout at the same cost.
  static bool copies_input(const Problem& problem);

  /// Whether this method is the problem's, and takes an addend and an output that are coded...
  static bool writes_codes(const Problem& problem);
  /// ...and an input too.
  static bool reads_codes(const Problem& problem) { return writes_codes(problem) && !copies_input(problem); }

  Packing packing() const override;
  std::int64_t packed_floats() const override { return problem_.groups * group_floats_; }
  void pack(kit::Host host, const Filter& filter, float* packed) const override;
  std::vector<CodePanel> tabulate(kit::Host host, float* packed) const override;

  std::size_t scratch_bytes() const override { return scratch_bytes_; }
  void run(kit::Host host, const Operands& operands) const override;

  /// `run` in two steps, for a caller that divides the work itself. The first gives the operands for the second.
  Operands begin(kit::Host host, Operands operands) const;
  void compute(const Operands& operands, const Block& block, int worker) const;

 private:
  void divide_into_tasks();
  void plan_scratch();
  bool streams_weights() const;
  std::int64_t first_channel(std::int64_t panel) const;
  void pack_panel(const Filter& filter, std::int64_t panel, std::span<float> rows, float* packed) const;
  void locate_windows(const Operands& operands, Range pixels, const float** table) const;
  void multiply_panels(const Operands& operands, const Block& block, Product product, float* staged) const;
  void multiply_in_stages(const Product& whole, Source addend, Target output, float* staged) const;

  Problem problem_;
  PanelFormat format_;
  std::optional<PaddedCopy> copy_;
  Windows windows_;  ///< On the copy, if there is one. Its taps are the product's segments.
  Terms kind_;
  Storage storage_;        ///< Of the input, as the product reads it.
  std::int64_t channels_;  ///< Of that input, which a copy may have padded to whole words.
  std::int64_t pixel_words_;
  std::int64_t pixels_;
  std::int64_t terms_;
  std::int64_t group_panels_;
  std::int64_t group_floats_;
  bool gathers_ = false;
  std::int64_t row_parts_ = 1;
  std::int64_t panel_parts_ = 1;
  std::int64_t task_rows_ = 0;

  // Results that are coded, or meet a coded addend, pass through a buffer of floats that stays in the cache.
  Epilogue before_addend_;
  std::int64_t staged_rows_ = 0;
  std::int64_t staged_columns_ = 0;

  // Scratch memory starts with a pixel of padding. Each worker has a table of windows or a task's converted input, and
  // then that buffer. The padded copy and the converted input come last.
  std::size_t workers_start_ = 0;
  std::size_t worker_bytes_ = 0;
  std::size_t staged_offset_ = 0;
  std::size_t copy_start_ = 0;
  std::size_t converted_start_ = 0;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace tenon::cpu::convolution
