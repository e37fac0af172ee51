// The two steps of a support vector machine that are neither matmuls nor element-wise.
#include <algorithm>
#include <vector>

#include "base/scratch.hpp"
#include "ops/classical/distance_panel.hpp"
#include "ops/classical/kernels.hpp"
#include "tenon/kit/coupling.hpp"

namespace tenon::cpu {
namespace {

class SquaredDistances final : public kit::Kernel {
 public:
  explicit SquaredDistances(kit::Node node) {
    if (const kit::Tensor vectors = node.input(1); vectors.is_constant()) {
      panels_.resize(packed_count(vectors));
      pack(node.constant<float>(vectors).data(), vectors.shape(), panels_.data());
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    if (!panels_.empty()) {
      node.skip_input(1);
    }
    ScratchPlan scratch;
    const auto fed = scratch.add(panels_.empty() ? packed_count(node.input(1)) : 0);
    scratch.request(node);
    return kit::prepared([this, fed](const kit::Call& call) {
      if (panels_.empty()) {
        pack(call.input(1).data<float>(), call.input(1).shape(), fed.in(call));
      }
      measure(call, panels_.empty() ? fed.in(call) : panels_.data());
    });
  }

 private:
  static constexpr std::int64_t width = DistancePanel::width;

  static std::int64_t packed_count(kit::Tensor vectors) { return round_up(vectors.size(0), width) * vectors.size(1); }

  static void pack(const float* vectors, kit::Sizes shape, float* panels) {
    for (std::int64_t first = 0; first < shape[0]; first += width) {
      for (std::int64_t feature = 0; feature < shape[1]; ++feature) {
        for (std::int64_t vector = first; vector < first + width; ++vector) {
          *panels++ = vector < shape[0] ? vectors[vector * shape[1] + feature] : 0;
        }
      }
    }
  }

  /// A task is a band of samples against one panel.
  static void measure(const kit::Call& call, const float* panels) {
    constexpr std::int64_t band = 32;
    constexpr std::int64_t terms_per_thread = 1 << 17;
    const std::int64_t samples = call.output().size(0);
    const std::int64_t vectors = call.output().size(1);
    const std::int64_t features = call.input(0).size(1);
    const std::int64_t panel_count = divide_up(vectors, width);
    const auto run_tasks = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t sample = task / panel_count * band;
        const std::int64_t vector = task % panel_count * width;
        measure_distances({.samples = call.input(0).data<float>() + sample * features,
                           .sample_count = std::min(band, samples - sample),
                           .features = features,
                           .vectors = panels + vector * features,
                           .vector_count = std::min(width, vectors - vector),
                           .distances = call.output().data<float>() + sample * vectors + vector,
                           .distance_stride = vectors});
      }
    };
    const std::int64_t terms = std::min(band, samples) * width * features;
    call.host().parallel_ranges(divide_up(samples, band) * panel_count, terms_per_thread / (terms + 1), run_tasks);
  }

  std::vector<float> panels_;
};

void couple_pairs(const kit::Call& call) {
  constexpr std::int64_t pairs_per_thread = 256;
  const std::int64_t pairs = call.input(0).size(1);
  const std::int64_t classes = call.output().size(1);
  call.host().parallel_ranges(
      call.output().size(0), pairs_per_thread / pairs, [&](std::int64_t begin, std::int64_t end, int) {
        kit::PairwiseCoupling coupling(classes);
        for (std::int64_t row = begin; row < end; ++row) {
          coupling.solve(call.input(0).data<float>() + row * pairs, call.output().data<float>() + row * classes);
        }
      });
}

}  // namespace

void add_support_vector_kernels(kit::Registry& registry) {
  registry.kernel(
      {"tenon", "SquaredDistances"},
      {.supports = [](kit::Node node) { return node.input(0).dtype() == DType::float32 ? "" : "takes only float32"; },
       .create = [](kit::Node node, void* /*backend*/) { return std::make_unique<SquaredDistances>(node); }});
  registry.kernel({"tenon", "PairwiseCoupling"}, couple_pairs);
}

}  // namespace tenon::cpu
