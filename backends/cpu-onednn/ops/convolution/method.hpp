// The ways to compute a convolution.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/windows.hpp"
#include "gemm/epilogue.hpp"
#include "gemm/weights.hpp"
#include "ops/convolution/filter.hpp"
#include "ops/kernel_choice.hpp"

namespace tenon::cpu::convolution {

/// A convolution with all of its sizes known.
struct Problem {
  Windows windows;
  std::int64_t groups = 1;
  std::int64_t inputs = 1;  ///< Channels, of all groups.
  std::int64_t outputs = 1;
  bool transposed = false;
  /// Set if the input's values and the weights are both quantized to 8 bits, however the input is stored.
  std::optional<Quantization> input_quantization;
  /// Whether the input's zero point is known only at each run.
  bool has_fed_zero_point = false;
  KernelChoice choice = {};
  /// How the operands are stored.
  DType input_type = DType::float32;
  std::optional<DType> addend_type = std::nullopt;
  DType output_type = DType::float32;
  Epilogue epilogue;
  /// Whether the input is NCHW and not NHWC, which only `Direct::copies_input` allows.
  bool channels_first = false;
  int threads = 1;

  std::int64_t group_inputs() const { return inputs / groups; }
  std::int64_t group_outputs() const { return outputs / groups; }
  std::int64_t input_count() const { return windows.batch * windows.input_pixels() * inputs; }
  std::int64_t output_count() const { return windows.batch * windows.output_pixels() * outputs; }
  bool is_depthwise() const { return groups == inputs && groups == outputs && groups > 1; }
};

struct LayerWeights {
  const float* packed = nullptr;
  const float* bias = nullptr;                     ///< With room for `bias_slack` more.
  std::span<const std::unique_ptr<Weights>> int8;  ///< For each group, in the place of `packed`.
  const float* scales = nullptr;                   ///< For each output channel, if `packed` holds integers.
};

/// The addend and the output are NHWC.
struct Operands {
  Source input;  ///< If the problem has an input quantization, this holds it, even for floats.
  LayerWeights weights;
  Source addend;
  Target output;
  std::byte* scratch = nullptr;
};

inline constexpr std::int64_t bias_slack = 16;
inline constexpr std::int64_t line_floats = cache_line / sizeof(float);

/// Fetching a weight from memory takes as long as using it on so many rows.
inline constexpr std::int64_t rows_per_fetch = 14;

/// In multiplications per pair of channels.
inline double gemm_cost(std::int64_t rows, std::int64_t weights) {
  return static_cast<double>(std::max(rows, rows_per_fetch) * weights);
}

/// Methods with the same packing share their weights, whatever their sizes.
enum class Packing : std::uint8_t {
  panels,
  bfloat16_panels,
  column_panels,
  depthwise,
  phases,
  winograd_1d,
  winograd2,
  winograd4,
  int8_by_tap,  ///< Each tap is a piece of the GEMM's left operand.
  int8_by_row,  ///< Each row of the kernel is.
  int8_whole,   ///< The whole window is.
  onednn,       ///< Stands for all of oneDNN's formats.
};
inline constexpr auto packing_count = static_cast<std::size_t>(Packing::onednn);

inline bool is_int8(Packing packing) {
  return packing == Packing::int8_by_tap || packing == Packing::int8_by_row || packing == Packing::int8_whole;
}

class Method {
 public:
  virtual ~Method() = default;

  virtual Packing packing() const = 0;
  /// These two serve all packings but our own of int8. A pair of bfloat16 counts as one float.
  virtual std::int64_t packed_floats() const = 0;
  virtual void pack(kit::Host host, const Filter& filter, float* packed) const = 0;

  /// The type in which it must be given the input.
  virtual DType input_type() const { return DType::float32; }
  /// Whether it takes an output, or an addend, of this type.
  virtual bool writes(DType dtype) const { return dtype == DType::float32; }
  virtual std::size_t scratch_bytes() const = 0;
  virtual void run(kit::Host host, const Operands& operands) const = 0;
};

/// ConvTranspose, with the filter that `transposed_filter` gives.
std::unique_ptr<Method> transposed_method(const Problem& problem);

/// Whether a ConvTranspose lengthens long rows by a stride that divides its kernel, as a vocoder's do.
bool has_whole_phases(const Problem& problem);

/// For any sizes of a layer that `has_whole_phases` at some, and whose weights are finite.
std::unique_ptr<Method> polyphase_method(const Problem& problem);

/// Whether a vector holds whole groups of floats, which would give the direct method too narrow a tile.
bool has_narrow_groups(const Problem& problem);

/// For a problem that `is_depthwise` or `has_narrow_groups`.
std::unique_ptr<Method> depthwise_method(const Problem& problem);

/// The type in which its kernels read the input, and the narrowest that they can then write.
DType depthwise_input_type(const Problem& problem);
DType depthwise_output_type(const Problem& problem);

/// Whether one group of outputs fills half a vector at most, and the rows and the kernel's width let it gain.
bool has_few_outputs(const Problem& problem);

/// For any sizes of a layer that `has_few_outputs` at some.
std::unique_ptr<Method> few_outputs_method(const Problem& problem);

/// Gives the weights for a method of the same problem, and packs them if need be. It may be called during a run.
using WeightsOnDemand = std::function<const float*(kit::Host, const Method&)>;

/// The faster of Winograd's packings, if the problem is a 3x3 convolution of stride 1 that is large enough to gain.
std::optional<Packing> winograd_packing(const Problem& problem);

/// For any sizes of a layer that has this packing at some.
std::unique_ptr<Method> winograd_method(const Problem& problem, Packing packing, WeightsOnDemand direct_weights);

/// Whether the kernel is one row of stride 1, on rows that are long enough to gain from Winograd's algorithm.
bool suits_winograd_1d(const Problem& problem);

/// For any sizes of a layer that `suits_winograd_1d` at some.
std::unique_ptr<Method> winograd_1d_method(const Problem& problem, WeightsOnDemand direct_weights);

}  // namespace tenon::cpu::convolution
