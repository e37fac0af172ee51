// RotaryEmbedding in one launch, where its decomposition takes seven.
#include "decoding/decoding_jobs.hpp"
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {
namespace {

std::unique_ptr<kit::Prepared> prepare_rotary_embedding(const kit::Preparation& node) {
  const kit::Tensor input = node.input(0);
  const std::int64_t heads = node.integer("num_heads");
  const bool is_packed = input.rank() == 3;
  const Integers tokens{input.size(0), input.size(is_packed ? 1 : 2)};
  kit::StridedView token =
      view_of(node.input(3) ? node.input(3).shape() : node.input(1).shape().first(2)).broadcast(tokens);
  token.shape.insert(token.shape.begin() + (is_packed ? 2 : 1), heads);
  token.strides.insert(token.strides.begin() + (is_packed ? 2 : 1), 0);
  const RotaryEmbeddingJob job{.count = input.count(),
                               .head_size = Divisor(input.size(-1) / (is_packed ? heads : 1)),
                               .pairs = node.integer("rotary_embedding_dim") / 2,
                               .is_interleaved = node.flag("interleaved"),
                               .token = indexer_of(token),
                               .cache_rows = node.input(1).size(0)};
  return kit::prepared([job](const kit::Call& call) {
    RotaryEmbeddingJob bound = job;
    bound.input = source_of(call.input(0));
    bound.cosines = source_of(call.input(1));
    bound.sines = source_of(call.input(2));
    bound.positions = address<std::int64_t>(call.input(3));
    bound.result = target_of(call.output());
    bound.fault = fault_of(call);
    launch_each(call, bound);
  });
}

}  // namespace

void add_rotary_embedding_kernel(kit::Registry& registry) {
  registry.kernel(on_cuda("RotaryEmbedding"), {.supports = require_floating, .prepare = prepare_rotary_embedding});
}

}  // namespace tenon::cuda
