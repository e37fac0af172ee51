// Which of cuDNN's engines are tried for a graph, and in what order. It needs no device.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <variant>

#include "backend.hpp"
#include "cudnn/graph.hpp"

namespace tenon::cuda {

/// What cuDNN plans for: the device of a handle, or in its deviceless mode, a descriptor of a device's properties.
using CudnnTarget = std::variant<cudnnHandle_t, Descriptor>;

/// An engine with its knobs set.
struct Engine {
  /// For a plain convolution, it is a direct kernel that takes anything, slowly.
  static constexpr std::int64_t last_resort = 0;

  /// Not yet final.
  Descriptor plan(const CudnnTarget& target) const;

  Descriptor configuration;
  std::int64_t number;
};

struct EngineRules {
  DType dtype;
  Precision precision;
  /// Compiling takes up to seconds for each graph.
  bool may_compile;
  /// Whether the graph is a plain convolution. Any other can be computed in parts, which beats a slow fused engine.
  bool takes_fallbacks;
};

/// Whether an engine with these notes computes as exactly as the settings ask.
bool is_exact_enough(std::span<const cudnnBackendNumericalNote_t> notes, DType dtype, Precision precision);

/// Offers the allowed engines in groups, each best first, until `take` is content: those that cuDNN recommends, its
/// fallbacks, and only then the engine of last resort.
void offer_engines(const OperationGraph& graph, const EngineRules& rules, const CudnnTarget& target,
                   const std::function<bool(std::span<const Engine>)>& take);

}  // namespace tenon::cuda
