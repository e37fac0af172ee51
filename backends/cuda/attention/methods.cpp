// Chooses the method of attention for a set of sizes.
#include "attention/methods.hpp"

#include "tenon/kit/pattern.hpp"

namespace tenon::cuda {
namespace {

/// The figures are estimates. Below them, the launches around a library's call take longer than the own kernel does.
struct Threshold {
  double multiplications;
  /// How many times as fast the library is. It goes through all the keys, and the own kernel through the filled ones.
  std::int64_t speedup;

  bool is_met_by(const AttentionProblem& problem) const {
    // With fewer, reading the keys takes longer than multiplying them.
    constexpr std::int64_t many_queries = 16;
    const double work = static_cast<double>(problem.batch() * problem.heads() * problem.queries()) *
                        static_cast<double>(problem.keys() * (problem.depth() + problem.value_depth()));
    return problem.queries() >= many_queries && work >= multiplications &&
           (!problem.may_be_sparse || problem.keys() <= speedup * problem.queries());
  }
};

constexpr Threshold for_cudnn{0x1p22, 64};
constexpr Threshold for_products{0x1p26, 8};

}  // namespace

QueueAttention plan_attention(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch) {
  const Backend& backend = Backend::of(node.backend());
  const AttentionMethod wanted = backend.attention;
  const bool is_automatic = wanted == AttentionMethod::automatic;
  const auto planned_as = [&](const char* name) -> QueueAttention {
    node.describe(name);
    return
        [](const kit::Call&, const AttentionOperands&) { kit::failed("a kernel prepared ahead of time cannot run"); };
  };
  if (problem.keys() * problem.depth() == 0) {
    return plan_tiles(node, problem, scratch);
  }
  if (is_automatic ? for_cudnn.is_met_by(problem) : wanted == AttentionMethod::cudnn) {
    if (const std::optional<FusedAttention> fitted = fit_to_cudnn(problem, backend.precision)) {
      if (backend.is_ahead_of_time) {
        return planned_as("cuDNN");
      }
      if (QueueAttention fused = plan_fused(node, problem, *fitted, scratch)) {
        return fused;
      }
      node.host().log(TENON_LOG_INFO, kit::message("cuDNN has no fused attention for node \"",
                                                   kit::member_of(node, 0).name(), "\" on this card, or lacks NVRTC"));
    }
  }
  const bool prefers_products =
      wanted == AttentionMethod::cublas || (wanted != AttentionMethod::tiles && for_products.is_met_by(problem));
  if (prefers_products || !fits_in_tiles(problem)) {
    return backend.is_ahead_of_time ? planned_as("cuBLASLt") : plan_products(node, problem, scratch);
  }
  return plan_tiles(node, problem, scratch);
}

}  // namespace tenon::cuda
