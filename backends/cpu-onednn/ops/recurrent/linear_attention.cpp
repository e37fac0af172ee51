// LinearAttention, token by token. Each token costs one pass over the state, in which the next one's retrieval is done
// too.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/scratch.hpp"
#include "gemm/blocks.hpp"
#include "layouts/widened.hpp"
#include "ops/recurrent/delta_rule.hpp"
#include "ops/recurrent/hybrid_layers.hpp"
#include "simd/loops.hpp"

namespace tenon::cpu {
namespace linear_attention {
namespace {

enum Input : std::uint8_t { query, key, value, past_state, decay, beta };
enum Output : std::uint8_t { output, present_state, states };

class Prepared final : public kit::Prepared {
 public:
  explicit Prepared(const kit::Preparation& node)
      : length_(node.input(query).size(1)),
        query_heads_(node.integer("q_num_heads")),
        key_heads_(node.integer("kv_num_heads")),
        state_heads_(node.integer("v_num_heads")),
        key_size_(node.input(key).size(2) / key_heads_),
        value_size_(node.input(value).size(2) / state_heads_),
        readers_(std::max<std::int64_t>(query_heads_ / state_heads_, 1)),
        decay_size_(node.input(decay) ? node.input(decay).size(2) / state_heads_ : 0),
        strips_(divide_up(value_size_, state_strip)),
        tasks_(node.input(query).size(0) * state_heads_ * strips_),
        threads_(useful_threads(tasks_, 4 * length_, state_strip, key_size_, node.host().thread_count())),
        scale_(node.real("scale") != 0 ? node.real("scale") : 1 / std::sqrt(static_cast<float>(key_size_))) {
    ScratchPlan scratch;
    factors_ = scratch.add(node.input(decay) ? node.input(decay).count() : 0);
    strip_ = scratch.add(key_size_ * state_strip, node.host().thread_count());
    probe_ = scratch.add(key_size_, node.host().thread_count());
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    if (const kit::Tensor logarithms = call.input(decay)) {
      exp_({{logarithms.data()}, factors_.in(call), logarithms.count()});
    }
    call.host().parallel_ranges(tasks_, tasks_ / threads_, [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t first = task % strips_ * state_strip;
        run_strip(call, {task / strips_ / state_heads_, task / strips_ % state_heads_, first,
                         std::min(state_strip, value_size_ - first), worker});
      }
    });
  }

 private:
  struct Strip {
    std::int64_t sample;
    std::int64_t head;
    std::int64_t first_column;
    std::int64_t columns;
    int worker;
  };

  /// Where a strip of the state lies.
  struct Matrix {
    float* data;
    std::int64_t stride;
  };

  Matrix strip_in(kit::Tensor tensor, std::int64_t matrix, const Strip& strip) const {
    const std::int64_t first_row = (matrix * state_heads_ + strip.head) * key_size_;
    return {tensor.data<float>() + first_row * value_size_ + strip.first_column, value_size_};
  }

  const float* key_of(const kit::Call& call, std::int64_t token, const Strip& strip) const {
    return call.input(key).data<float>() + (token * key_heads_ + strip.head * key_heads_ / state_heads_) * key_size_;
  }

  const float* decay_of(const kit::Call& call, std::int64_t token, const Strip& strip) const {
    static constexpr float none = 1;
    return decay_size_ > 0 ? factors_.in(call) + (token * state_heads_ + strip.head) * decay_size_ : &none;
  }

  /// What reads the state before a token's decay as its key would after it. A decay for the whole head is left for
  /// later.
  const float* probe_of(const kit::Call& call, std::int64_t token, const Strip& strip) const {
    if (decay_size_ <= 1) {
      return key_of(call, token, strip);
    }
    float* const probe = probe_.in(call, strip.worker);
    multiply_({{key_of(call, token, strip), decay_of(call, token, strip)}, probe, key_size_});
    return probe;
  }

  /// Turns what was retrieved for a token into what the token adds to the state.
  const float* update_of(const kit::Call& call, std::int64_t token, const Strip& strip, const float* retrieved,
                         float* update) const {
    const float* const values =
        call.input(value).data<float>() + (token * state_heads_ + strip.head) * value_size_ + strip.first_column;
    const kit::Tensor rates = call.input(beta);
    if (!rates) {
      return values;
    }
    const float rate = rates.data<float>()[rates.size(2) == 1 ? token : token * state_heads_ + strip.head];
    const float factor = decay_size_ == 1 ? *decay_of(call, token, strip) : 1;
    for (std::int64_t column = 0; column < strip.columns; ++column) {
      update[column] = rate * (values[column] - factor * retrieved[column]);
    }
    return update;
  }

  /// A strip takes a little of each row, which hardware prefetchers follow poorly. So the head is fetched in order.
  void fetch_head(kit::Tensor state, const Strip& strip) const {
    const float* const head = state && strip.first_column == 0 ? strip_in(state, strip.sample, strip).data : nullptr;
    for (std::int64_t offset = 0; head != nullptr && offset < key_size_ * value_size_; offset += cache_line / 4) {
      __builtin_prefetch(head + offset, 0, 2);
    }
  }

  void run_strip(const kit::Call& call, const Strip& strip) const {
    fetch_head(call.input(past_state), strip);
    fetch_head(call.output(present_state), strip);
    const Matrix cached{strip_.in(call, strip.worker), state_strip};
    const Matrix last = call.output(present_state) ? strip_in(call.output(present_state), strip.sample, strip) : cached;
    Matrix state = call.input(past_state) ? strip_in(call.input(past_state), strip.sample, strip) : cached;
    if (!call.input(past_state)) {
      std::fill_n(cached.data, key_size_ * state_strip, 0.0F);
    }
    std::array<float, state_strip> retrieved{};
    std::array<float, state_strip> update{};
    std::array<float, state_strip> answer{};
    const std::int64_t first = strip.sample * length_;
    const std::int64_t end = first + length_;
    if (call.input(beta) && length_ > 0) {
      loops_.read(probe_of(call, first, strip), state.data, state.stride, key_size_, strip.columns, retrieved.data());
    }
    const std::int64_t output_heads = state_heads_ * readers_;
    for (std::int64_t token = first; token < end; ++token) {
      const Matrix unrecorded = token + 1 < end ? cached : last;
      const Matrix next = call.output(states) ? strip_in(call.output(states), token, strip) : unrecorded;
      const std::int64_t first_reader = token * output_heads + strip.head * readers_;
      const float* const queries =
          call.input(query).data<float>() + first_reader / (output_heads / query_heads_) * key_size_;
      loops_.step({.rows = key_size_,
                   .columns = strip.columns,
                   .state = state.data,
                   .state_stride = state.stride,
                   .next_state = next.data,
                   .next_stride = next.stride,
                   .decay = decay_of(call, token, strip),
                   .decay_stride = decay_size_ > 1 ? 1 : 0,
                   .key = key_of(call, token, strip),
                   .update = update_of(call, token, strip, retrieved.data(), update.data()),
                   .query = queries,
                   .probe = token + 1 < end ? probe_of(call, token + 1, strip) : queries,
                   .answer = answer.data(),
                   .retrieved = retrieved.data()});
      state = next;
      for (std::int64_t reader = 0; reader < readers_; ++reader) {
        if (reader > 0) {
          loops_.read(queries + reader * key_size_, state.data, state.stride, key_size_, strip.columns, answer.data());
        }
        float* const result = call.output().data<float>() + (first_reader + reader) * value_size_ + strip.first_column;
        std::transform(answer.data(), answer.data() + strip.columns, result, [&](float sum) { return scale_ * sum; });
      }
    }
    for (std::int64_t row = 0; state.data != last.data && row < key_size_; ++row) {
      std::copy_n(state.data + row * state.stride, strip.columns, last.data + row * last.stride);
    }
  }

  const DeltaLoops& loops_ = delta_loops();
  Loop exp_ = float_loop("Exp");
  Loop multiply_ = float_loop("Mul");
  std::int64_t length_;
  std::int64_t query_heads_;
  std::int64_t key_heads_;
  std::int64_t state_heads_;
  std::int64_t key_size_;
  std::int64_t value_size_;
  std::int64_t readers_;     ///< The heads of queries that read one state.
  std::int64_t decay_size_;  ///< The factors of one head: none, one, or one for each row of the state.
  std::int64_t strips_;
  std::int64_t tasks_;
  int threads_;
  float scale_;
  ScratchArray<float> factors_;
  ScratchArray<float> strip_;
  ScratchArray<float> probe_;
};

kit::Refusal supports(kit::Node node) {
  const kit::Tensor state = node.input(past_state);
  return state && !is_float32_or_16(state.dtype()) ? "takes a state of float32 or float16" : refuse_unless_float(node);
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  compute_in_float32(node);
  if (node.input(past_state) && node.output(present_state)) {
    node.allow_in_place(present_state, past_state);
  }
  return std::make_unique<Prepared>(node);
}

}  // namespace
}  // namespace linear_attention

void add_linear_attention_kernel(kit::Registry& registry) {
  registry.kernel({"", "LinearAttention", 2},
                  {.supports = linear_attention::supports, .prepare = linear_attention::prepare});
}

}  // namespace tenon::cpu
