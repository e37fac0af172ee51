// Asks cuDNN's heuristics for engines, and leaves out those that the settings forbid.
#include "cudnn/engines.hpp"

#include <algorithm>
#include <vector>

namespace tenon::cuda {
namespace {

std::vector<Descriptor> proposals(const OperationGraph& graph, cudnnBackendHeurMode_t mode, const CudnnTarget& target) {
  Descriptor operations(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  if (const auto* properties = std::get_if<Descriptor>(&target)) {
    heuristic.link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*properties});
  } else {
    operations.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, std::get<cudnnHandle_t>(target));
  }
  operations.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations()).finalize();
  heuristic.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {operations}).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode).finalize();
  return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                         heuristic.part_count(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

bool is_allowed(const Descriptor& engine, const EngineRules& rules) {
  const auto notes =
      engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto habits =
      engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const bool compiles = std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  return is_exact_enough(notes, rules.dtype, rules.precision) && (rules.may_compile || !compiles);
}

std::vector<Engine> allowed_engines(const OperationGraph& graph, cudnnBackendHeurMode_t mode, const EngineRules& rules,
                                    const CudnnTarget& target) {
  std::vector<Engine> engines;
  try {
    for (const Descriptor& configuration : proposals(graph, mode, target)) {
      const Descriptor engine =
          configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      if (is_allowed(engine, rules)) {
        engines.push_back({configuration, engine.get<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1).at(0)});
      }
    }
  } catch (const Error& fault) {
    // Where few engines serve a graph, cuDNN's ways to say no include calling it a bad parameter.
    if (fault.status() != Status::unsupported && rules.takes_fallbacks) {
      throw;
    }
  }
  return engines;
}

}  // namespace

Descriptor Engine::plan(const CudnnTarget& target) const {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
  const auto* properties = std::get_if<Descriptor>(&target);
  return properties != nullptr ? plan.link(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*properties})
                               : plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, std::get<cudnnHandle_t>(target));
}

bool is_exact_enough(std::span<const cudnnBackendNumericalNote_t> notes, DType dtype, Precision precision) {
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      // Tensor cores multiply float32 as TF32.
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return dtype == DType::float32 && precision == Precision::float32;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: return dtype != DType::float32 || precision != Precision::float16;
      // These transform whole tiles, so a NaN or a huge pixel would reach outputs whose window does not hold it.
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return true;
      default: return false;
    }
  });
}

void offer_engines(const OperationGraph& graph, const EngineRules& rules, const CudnnTarget& target,
                   const std::function<bool(std::span<const Engine>)>& take) {
  if (!rules.takes_fallbacks) {
    take(allowed_engines(graph, CUDNN_HEUR_MODE_A, rules, target));
    return;
  }
  // Both heuristics list the last resort, and the first may rank it before all that are exact enough.
  std::vector<Engine> last_resorts;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Engine> better;
    for (const Engine& engine : allowed_engines(graph, mode, rules, target)) {
      (engine.number == Engine::last_resort ? last_resorts : better).push_back(engine);
    }
    if (take(better)) {
      return;
    }
  }
  take(last_resorts);
}

}  // namespace tenon::cuda
