// Attention as an operator or spelled out: finds its operands' heads, appends to its KV cache, and runs it.
#include "ops/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "ops/attention/flash.hpp"
#include "ops/attention/kv_cache.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

/// An input of the node, seen as heads.
struct InputHeads {
  std::size_t input = 0;
  Heads heads;

  HeadArray in(const kit::Call& call) const { return {heads, call.input(input)}; }
};

/// Keys or values. With a KV cache, they are appended to the past ones in an output, and all are attended to.
struct AttendedOperand {
  InputHeads fresh;
  std::optional<CacheAppend> cache;

  const Heads& all() const { return cache ? cache->present() : fresh.heads; }
  std::int64_t past_length() const { return cache ? cache->past().shape[position_axis] : 0; }

  KeysOrValues appended(const kit::Call& call) const {
    const HeadArray source = fresh.in(call);
    if (!cache) {
      return {source};
    }
    constexpr std::int64_t elements_per_thread = 16384;
    const KeysOrValues operand = cache->in(call);
    const auto [batch, heads, positions, features] = source.shape;
    const auto append = [&, heads = heads, positions = positions](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t index = begin; index < end; ++index) {
        for (std::int64_t position = 0; position < positions; ++position) {
          store_position(source.floats(index / heads, index % heads, position), operand.all, index / heads,
                         index % heads, past_length() + position);
        }
      }
    };
    call.host().parallel_ranges(batch * heads, elements_per_thread / (positions * features + 1), append);
    return operand;
  }
};

class PreparedAttention final : public kit::Prepared {
 public:
  /// The pattern's first member is the Attention operator, or else the Softmax.
  PreparedAttention(const kit::Preparation& node, const Backend& backend, const kit::AttentionPattern& pattern,
                    AttentionPrecision precision)
      : scale_(pattern.scale), key_counts_input_(pattern.key_counts_input) {
    const kit::Node first = kit::member_of(node, 0);
    const bool is_operator = first.is("Attention");
    const std::int64_t query_heads = is_operator ? first.integer("q_num_heads") : 0;
    const std::int64_t key_heads = is_operator ? first.integer("kv_num_heads") : 0;
    result_ = is_operator && node.output().rank() == 3 ? Heads::counted(node.output(), query_heads)
                                                       : Heads::of(node.output(), pattern.result_order);
    query_ = dense_heads(node, pattern.query, query_heads);
    key_ = attended(node, pattern, pattern.key, key_heads);
    value_ = attended(node, pattern, pattern.value, key_heads);
    for (const kit::ScoreStep& step : pattern.steps) {
      const bool has_mask = step.kind != kit::ScoreStep::Kind::scale;
      steps_.emplace_back(step, has_mask ? Heads::of(node.input(step.mask_input)) : Heads());
      if (has_mask) {
        want_floats(node, step.mask_input);
      }
    }
    if (is_operator) {
      window_ = kit::AttentionWindow::of(first);
      softcap_ = first.real("softcap");
      scale_ *= first.has("scale") ? first.real("scale")
                                   : 1 / std::sqrt(static_cast<float>(query_.heads.shape[feature_axis]));
    }
    if (!is_operator || first.has("spelled_out")) {
      undefined_ = pattern.zeroes_nan ? UndefinedSoftmax::zero_weights : UndefinedSoftmax::nan;
    }
    check_fit();
    if (precision.narrows_result) {
      node.make_layout(0, bfloat16_layout(node.output(), false));
    } else if (is_half(node.output().dtype())) {
      node.make_layout(0, &widened);
    }

    ScratchPlan scratch;
    samples_ = scratch.add<SampleKeys>(result_.shape[batch_axis]);
    masked_steps_ = scratch.add<MaskedStep>(std::ssize(steps_));
    flash_ = FlashAttention(node, backend, scratch,
                            {result_.shape, key_.all().shape[head_axis], query_.heads.shape[feature_axis]},
                            precision.is_exact);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const std::span samples(samples_.in(call), result_.shape[batch_axis]);
    for (std::size_t sample = 0; sample < samples.size(); ++sample) {
      std::construct_at(&samples[sample], keys_of(call, sample));
    }
    const std::span steps(masked_steps_.in(call), steps_.size());
    std::ranges::transform(steps_, steps.begin(), [&](const std::pair<kit::ScoreStep, Heads>& entry) {
      const auto& [step, mask] = entry;
      const bool has_mask = step.kind != kit::ScoreStep::Kind::scale;
      return MaskedStep{step.kind, step.number, has_mask ? HeadArray(mask, call.input(step.mask_input)) : HeadArray()};
    });
    const DType dtype = call.output().dtype();
    flash_.run(call, {.query = query_.in(call),
                      .key = key_.appended(call),
                      .value = value_.appended(call),
                      .result = {result_, call.output()},
                      .samples = samples,
                      .scale = scale_,
                      .softcap = softcap_,
                      .steps = steps,
                      .undefined = undefined_,
                      .step_type = undefined_ != UndefinedSoftmax::zeros_if_unseeing ? dtype : DType::float32,
                      .result_type = dtype});
  }

 private:
  /// `count` is the number of heads that an operator's input of rank 3 has side by side, and otherwise 0.
  static InputHeads dense_heads(const kit::Preparation& node, const kit::AttentionOperand& operand,
                                std::int64_t count) {
    want_floats(node, operand.input);
    const kit::Tensor input = node.input(operand.input);
    if (operand.part) {
      return {operand.input, Heads::of(operand.part->view_in(node), operand.order)};
    }
    return {operand.input,
            count > 0 && input.rank() == 3 ? Heads::counted(input, count) : Heads::of(input, operand.order)};
  }

  static AttendedOperand attended(const kit::Preparation& node, const kit::AttentionPattern& pattern,
                                  const kit::AttentionOperand& operand, std::int64_t count) {
    if (operand.cache) {
      if (pattern.readers_of(operand.cache->past_input) > 1) {
        kit::unsupported("a past is also another operand");
      }
      return {dense_heads(node, operand, count), CacheAppend(node, *operand.cache)};
    }
    // Another node may have appended to this input, or it may be a large cache of 16-bit floats.
    const kit::Tensor input = node.input(operand.input);
    const bool is_readable_as_stored =
        input.dtype() == DType::float32 ||
        (node.arriving_layout(operand.input) == nullptr && std::ranges::is_sorted(operand.order));
    if (input.rank() == 4 && is_readable_as_stored && pattern.readers_of(operand.input) == 1) {
      return {{operand.input, Heads::of(kit::accept_capacity(node, operand.input), operand.order)}};
    }
    return {dense_heads(node, operand, count)};
  }

  void check_fit() const {
    const auto [batch, heads, queries, value_features] = result_.shape;
    const HeadAxes& keys = key_.all().shape;
    const HeadAxes& values = value_.all().shape;
    if (kit::product(result_.shape) == 0 || kit::product(keys) == 0) {
      kit::unsupported("an operand is empty");
    }
    bool fits = values[head_axis] == keys[head_axis] && heads % keys[head_axis] == 0 &&
                values[position_axis] == keys[position_axis] && query_.heads.shape[position_axis] == queries &&
                (!key_.cache || !value_.cache || key_.past_length() == value_.past_length());
    for (const AttendedOperand* operand : {&key_, &value_}) {
      fits = fits && (!operand->cache || operand->fresh.heads.shape[batch_axis] == batch);
    }
    if (!fits) {
      kit::unsupported("the queries, keys and values broadcast against each other");
    }
    for (const auto& [step, mask] : steps_) {
      if (step.kind != kit::ScoreStep::Kind::scale &&
          mask.shape[feature_axis] != std::min(keys[position_axis], window_.mask_width)) {
        kit::unsupported("a mask must have one element for each key");
      }
    }
  }

  SampleKeys keys_of(const kit::Call& call, std::size_t sample) const {
    SampleKeys keys{window_, key_.all().shape[position_axis], std::max(key_.past_length(), value_.past_length())};
    if (key_counts_input_) {
      keys.filled = kit::checked_key_count(call.input(*key_counts_input_).data<std::int64_t>()[sample], keys.filled);
      keys.window.past_keys = keys.filled - window_.queries;
    }
    return keys;
  }

  InputHeads query_;
  AttendedOperand key_;
  AttendedOperand value_;
  Heads result_;
  float scale_;
  float softcap_ = 0;
  std::vector<std::pair<kit::ScoreStep, Heads>> steps_;  ///< Each with its mask.
  kit::AttentionWindow window_;
  std::optional<std::size_t> key_counts_input_;
  UndefinedSoftmax undefined_ = UndefinedSoftmax::zeros_if_unseeing;
  ScratchArray<SampleKeys> samples_;
  ScratchArray<MaskedStep> masked_steps_;
  FlashAttention flash_;
};

}  // namespace

std::unique_ptr<kit::Prepared> prepare_attention(const kit::Preparation& node, const Backend& backend,
                                                 const kit::AttentionPattern& pattern, AttentionPrecision precision) {
  return std::make_unique<PreparedAttention>(node, backend, pattern, precision);
}

}  // namespace tenon::cpu
