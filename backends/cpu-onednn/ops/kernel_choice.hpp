// The one place that chooses between oneDNN and Highway, and between float32 and bfloat16. The choice follows from the
// settings, the processor and the sizes, and never from a timing, so a run can be repeated.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/processor.hpp"
#include "tenon/dtype.hpp"

namespace tenon::cpu {

enum class Library : std::uint8_t { highway, onednn };

/// The type of the factors. Sums are float32, or for int8 are int32.
enum class Arithmetic : std::uint8_t { float32, bfloat16, int8 };

struct KernelPolicy {
  std::optional<Library> library = std::nullopt;  ///< Unset for "auto".
  bool allows_bfloat16 = false;
  Processor processor;
};

/// An ungrouped convolution with several taps, whose image has a size that is known at load. For any other size, oneDNN
/// would generate code again, which takes up to several milliseconds.
enum class FixedWindows : std::uint8_t { none, plain, transposed };

/// A convolution or a matmul as a GEMM. Give likely sizes and not those of one call, so that all calls get the same
/// library and share one packing of the weights.
struct Workload {
  /// The model's floating-point type, or an 8-bit one if both operands are quantized.
  DType dtype = DType::float32;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
  /// Whether each column reads only one channel, which leaves matrix instructions nothing to gain.
  bool is_depthwise = false;
  /// Whether the results decide a shape or an index, so that no setting may lower their precision.
  bool is_exact = false;
  FixedWindows windows = FixedWindows::none;
};

struct KernelChoice {
  Library library = Library::highway;
  Arithmetic arithmetic = Arithmetic::float32;
  /// Why the choice is not what the settings or the model asked for, if it is not.
  const char* reason = nullptr;

  bool uses_onednn() const { return library == Library::onednn; }
  bool uses_bfloat16() const { return arithmetic == Arithmetic::bfloat16; }

  /// For `Preparation::describe`: "onednn", "highway, bfloat16" or "highway, float32 (no bfloat16 instructions)".
  std::string text() const {
    std::string words = uses_onednn() ? "onednn" : "highway";
    if (arithmetic != Arithmetic::float32) {
      words += uses_bfloat16() ? ", bfloat16" : ", int8";
    } else if (reason != nullptr) {
      words += ", float32";
    }
    return reason != nullptr ? words + " (" + reason + ")" : words;
  }
};

inline Arithmetic wanted_arithmetic(const KernelPolicy& policy, const Workload& workload) {
  if (workload.dtype == DType::int8 || workload.dtype == DType::uint8) {
    return Arithmetic::int8;
  }
  const bool narrows = policy.allows_bfloat16 && !workload.is_exact;
  return narrows || workload.dtype == DType::bfloat16 ? Arithmetic::bfloat16 : Arithmetic::float32;
}

inline KernelChoice choose_highway(const KernelPolicy& policy, const Workload& workload, const char* reason = nullptr) {
  const Arithmetic wanted = wanted_arithmetic(policy, workload);
  if (wanted == Arithmetic::bfloat16 && !policy.processor.avx512_bf16) {
    return {Library::highway, Arithmetic::float32, reason != nullptr ? reason : "no bfloat16 instructions"};
  }
  return {Library::highway, wanted, reason};
}

inline KernelChoice choose_onednn(const KernelPolicy& policy, const Workload& workload) {
  const Processor& processor = policy.processor;
  const Arithmetic wanted = wanted_arithmetic(policy, workload);
  if (wanted == Arithmetic::bfloat16 && !processor.avx512_bf16 && !processor.arm_bf16) {
    return {Library::onednn, Arithmetic::float32, "no bfloat16 instructions"};
  }
  if (wanted == Arithmetic::int8 && processor.is_x86 && !processor.avx512_vnni && !processor.avx_vnni) {
    return choose_highway(policy, workload, "oneDNN's sums saturate without VNNI");
  }
  return {Library::onednn, wanted};
}

/// Whether the processor has matrix instructions for this arithmetic that only oneDNN uses.
inline bool favours_onednn(const Processor& processor, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::int8) {
    return processor.amx || (processor.avx_vnni && !processor.avx512_vnni) || processor.arm_dot;
  }
  return arithmetic == Arithmetic::bfloat16 && (processor.amx || processor.arm_bf16);
}

/// The layers on which oneDNN was measured to be as fast as Highway with the same instructions, or faster.
inline bool suits_onednn(const Processor& processor, const Workload& workload, Arithmetic arithmetic) {
  constexpr std::int64_t lanes = 16;
  constexpr std::int64_t least_depth = 128;
  if (!processor.avx512 || arithmetic == Arithmetic::int8) {
    return false;
  }
  if (workload.windows == FixedWindows::transposed) {
    return 2 * workload.columns >= lanes;
  }
  // Our tile of one vector waits for its loads.
  return workload.windows == FixedWindows::plain && arithmetic == Arithmetic::bfloat16 && processor.avx512_bf16 &&
         workload.columns == lanes && workload.depth >= least_depth;
}

inline KernelChoice choose_kernel(const KernelPolicy& policy, const Workload& workload) {
  // Calling a primitive costs as much as so many multiplications, and a small model should not have to load oneDNN.
  constexpr double least_onednn_work = 1 << 18;
  // With the same instructions it gains less.
  constexpr double least_tied_work = 1 << 22;
  const double work =
      static_cast<double>(workload.rows) * static_cast<double>(workload.columns) * static_cast<double>(workload.depth);
  const Arithmetic wanted = wanted_arithmetic(policy, workload);
  const bool gains =
      (work >= least_onednn_work && !workload.is_depthwise && favours_onednn(policy.processor, wanted)) ||
      (work >= least_tied_work && suits_onednn(policy.processor, workload, wanted));
  const Library library = policy.library.value_or(gains ? Library::onednn : Library::highway);
  return library == Library::onednn ? choose_onednn(policy, workload) : choose_highway(policy, workload);
}

}  // namespace tenon::cpu
