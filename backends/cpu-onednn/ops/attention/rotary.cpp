// The standard RotaryEmbedding operator.
#include "ops/attention/rotary.hpp"

#include "base/scratch.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/heads.hpp"

namespace tenon::cpu {
namespace {

std::unique_ptr<kit::Prepared> prepare_rotary_embedding(const kit::Preparation& node) {
  const Heads heads = Heads::counted(node.input(0), node.integer("num_heads"));
  const bool is_interleaved = node.flag("interleaved");
  // Without position_ids, the tables have a row for each token.
  const kit::Sizes tokens = node.input(3) ? node.input(3).shape() : node.input(1).shape().first(2);
  const kit::Strides token_strides = kit::broadcast_strides(tokens, tokens);
  if (is_half(node.output().dtype())) {
    node.want_layout(0, &widened);
    node.make_layout(0, &widened);
    round_float16_outputs(node);
  }
  node.allow_in_place(0, 0);
  ScratchPlan scratch;
  const ScratchArray<float> angles = scratch.add(heads.shape[feature_axis], node.host().thread_count());
  scratch.request(node);
  return kit::prepared([=](const kit::Call& call) {
    constexpr std::int64_t elements_per_thread = 16384;
    const HeadArray source(heads, call.input(0));
    const HeadArray result(heads, call.output());
    const std::int64_t length = heads.shape[position_axis];
    const auto rotate_tokens = [&](std::int64_t begin, std::int64_t end, int worker) {
      Rotation rotation(call.input(1), call.input(2), is_interleaved, angles.in(call, worker));
      for (std::int64_t token = begin; token < end; ++token) {
        const std::int64_t sample = token / length;
        const std::int64_t step = token % length;
        std::int64_t row = sample * token_strides[0] + step * token_strides[1];
        if (call.input(3)) {
          row = call.input(3).data<std::int64_t>()[row];
          Rotation::check_position(row, call.input(1));
        }
        rotation.turn_to(row);
        for (std::int64_t head = 0; head < heads.shape[head_axis]; ++head) {
          rotation.apply(source.floats(sample, head, step), result.floats(sample, head, step),
                         heads.shape[feature_axis]);
        }
      }
    };
    call.host().parallel_ranges(heads.shape[batch_axis] * length,
                                elements_per_thread / (heads.shape[head_axis] * heads.shape[feature_axis]),
                                rotate_tokens);
  });
}

}  // namespace

void add_rotary_embedding_kernel(kit::Registry& registry) {
  registry.kernel("RotaryEmbedding", {.supports = refuse_unless_float, .prepare = prepare_rotary_embedding});
}

}  // namespace tenon::cpu
