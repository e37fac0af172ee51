// The ways to compute a convolution, and the choice between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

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
  /// Zero, or a number of which every input is a multiple by at most 255. The weights are then integers too.
  float input_step = 0;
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
  /// For `Packing::code_panels`: what the integer sums are multiplied by. If null, they are stored as int32.
  const float* code_scale = nullptr;
};

/// The addend and the output have their channels last.
struct Operands {
  const float* input = nullptr;
  Weights weights;
  const float* addend = nullptr;
  float* output = nullptr;
  std::byte* scratch = nullptr;
};

inline constexpr std::int64_t bias_slack = 16;
inline constexpr std::int64_t line_floats = cache_line / sizeof(float);

/// Methods with the same packing share their weights, whatever their sizes.
enum class Packing : std::uint8_t { panels, code_panels, depthwise, winograd2, winograd4 };
inline constexpr std::size_t packing_count = 5;

class Method {
 public:
  virtual ~Method() = default;

  virtual Packing packing() const = 0;
  virtual std::int64_t packed_floats() const = 0;
  /// `packed` is aligned to a cache line.
  virtual void pack(kit::Host host, const Filter& filter, float* packed) const = 0;

  virtual std::size_t scratch_bytes() const = 0;
  virtual void run(kit::Host host, const Operands& operands) const = 0;
};

/// ConvTranspose, with the filter that `transposed_filter` gives.
std::unique_ptr<Method> transposed_method(const Problem& problem);

/// For a problem that `is_depthwise`.
std::unique_ptr<Method> depthwise_method(const Problem& problem);

/// Null unless the problem is a 3x3 convolution of stride 1 that is large enough to gain from it.
std::unique_ptr<Method> winograd_method(const Problem& problem);

}  // namespace tenon::cpu::convolution
