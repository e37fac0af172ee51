// The ways to compute a convolution, and the choice between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "codes/panels.hpp"
#include "convolution/epilogue.hpp"
#include "convolution/filter.hpp"
#include "tenon/kit/host.hpp"
#include "windows.hpp"

namespace tenon::cpu::convolution {

/// A convolution with all of its sizes known.
struct Problem {
  Windows windows;
  std::int64_t groups = 1;
  std::int64_t inputs = 1;  ///< Channels, of all groups.
  std::int64_t outputs = 1;
  bool transposed = false;
  /// Set if every input has a code. The weights are then whole numbers.
  std::optional<Coding> input_coding;
  /// Whether those weights may be packed as quads.
  bool suits_quads = false;
  /// Anything but floats only if `Direct::reads_codes`.
  Storage input_storage = Storage::floats;
  Epilogue epilogue;
  /// Whether the input has its channels first, which only `Direct::copies_input` allows.
  bool channels_first = false;
  int threads = 1;

  std::int64_t group_inputs() const { return inputs / groups; }
  std::int64_t group_outputs() const { return outputs / groups; }
  bool is_depthwise() const { return groups == inputs && groups == outputs && groups > 1; }
};

/// Both arrays of one float per output channel have room for `bias_slack` more.
struct Weights {
  const float* packed = nullptr;
  const float* bias = nullptr;
  /// What integer sums are multiplied by. If null, they are stored as int32.
  const float* code_scale = nullptr;
  const CodePanel* code_panels = nullptr;
};

/// The addend and the output have their channels last, and are floats unless `Direct::writes_codes`.
struct Operands {
  Source input;  ///< If the problem has an input coding, this holds it, even for floats.
  Weights weights;
  Source addend;
  Target output;
  std::byte* scratch = nullptr;
};

inline constexpr std::int64_t bias_slack = 16;
inline constexpr std::int64_t line_floats = cache_line / sizeof(float);

/// Methods with the same packing share their weights, whatever their sizes.
enum class Packing : std::uint8_t { panels, pair_panels, quad_panels, column_panels, depthwise, winograd2, winograd4 };
inline constexpr std::size_t packing_count = 7;

inline bool holds_integers(Packing packing) {
  return packing == Packing::pair_panels || packing == Packing::quad_panels;
}

class Method {
 public:
  virtual ~Method() = default;

  virtual Packing packing() const = 0;
  virtual std::int64_t packed_floats() const = 0;
  /// `packed` is aligned to a cache line.
  virtual void pack(kit::Host host, const Filter& filter, float* packed) const = 0;
  /// Completes a packing that holds integers.
  virtual std::vector<CodePanel> tabulate(kit::Host /*host*/, float* /*packed*/) const { return {}; }

  virtual std::size_t scratch_bytes() const = 0;
  virtual void run(kit::Host host, const Operands& operands) const = 0;
};

/// ConvTranspose, with the filter that `transposed_filter` gives.
std::unique_ptr<Method> transposed_method(const Problem& problem);

/// Whether several whole groups of floats fit in a vector, which the direct method would leave partly empty.
bool has_narrow_groups(const Problem& problem);

/// For a problem that `is_depthwise` or `has_narrow_groups`.
std::unique_ptr<Method> depthwise_method(const Problem& problem);

/// Null unless one group of outputs fills half a vector at most, and the rows and the kernel's width let it gain.
std::unique_ptr<Method> few_outputs_method(const Problem& problem);

/// Gives the weights for a method of the same problem, and packs them if need be. It may be called during a run.
using WeightsOnDemand = std::function<const float*(kit::Host, const Method&)>;

/// Null unless the problem is a 3x3 convolution of stride 1 that is large enough to gain from it.
std::unique_ptr<Method> winograd_method(const Problem& problem, WeightsOnDemand direct_weights);

}  // namespace tenon::cpu::convolution
