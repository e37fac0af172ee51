// Dropout in training. It draws the mask that every backend draws.
#include "ops/elementwise/dropout.hpp"

#include <cmath>

#include "layouts/widened.hpp"
#include "tenon/kit/random.hpp"

namespace tenon::cpu {
namespace {

void drop_out(const kit::Call& call) {
  constexpr std::int64_t elements_per_thread = 2048;
  const bool is_training = call.input(2) && *call.input(2).data<std::uint8_t>() != 0;
  const double ratio = !is_training ? 0 : call.input(1) ? *call.input(1).data<float>() : 0.5;
  if (std::isnan(ratio) || ratio < 0 || ratio >= 1) {
    kit::invalid("ratio must be at least 0 and below 1, got ", ratio);
  }
  const kit::Random random = kit::generator_for(call);
  const double scale = 1 / (1 - ratio);
  const float* const input = call.input(0).data<float>();
  float* const output = call.output().data<float>();
  std::uint8_t* const mask = call.output(1) ? call.output(1).data<std::uint8_t>() : nullptr;
  call.host().parallel_ranges(call.output().count(), elements_per_thread,
                              [&](std::int64_t begin, std::int64_t end, int) {
                                for (std::int64_t index = begin; index < end; ++index) {
                                  const bool is_kept = random.uniform(index) >= ratio;
                                  output[index] = static_cast<float>(input[index] * (is_kept ? scale : 0));
                                  if (mask != nullptr) {
                                    mask[index] = is_kept ? 1 : 0;
                                  }
                                }
                              });
}

}  // namespace

void add_dropout_kernel(kit::Registry& registry) {
  const auto supports = [](kit::Node node) {
    return node.input(1) && !is_float32_or_16(node.input(1).dtype()) ? "takes a ratio of at most 32 bits"
                                                                     : refuse_unless_float(node);
  };
  const auto prepare = [](const kit::Preparation& preparation) {
    compute_in_float32(preparation);
    return kit::prepared(drop_out);
  };
  registry.kernel({"tenon", "TrainingDropout"}, {.supports = supports, .prepare = prepare});
}

}  // namespace tenon::cpu
